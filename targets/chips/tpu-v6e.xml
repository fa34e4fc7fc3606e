<target version="1" name="tpu-v6e" family="systolic">
  <!-- Kiln's machine sized like Google's TPU v6e (Trillium), not its instruction set.
       Sources: github.com/jax-ml/jax (tpu_info.py).
       Published: 920 TFLOP/s in bf16 and f8, and 1840 TOP/s in i8. Two arrays would need 3.5 GHz for that, so
       half that clock and two multiply-adds a cell are assumed.
       Left out: products of 4-bit integers, the scalar, transpose and embedding units, and tiled layouts. -->
  <clock frequency="1750 MHz"/> <!-- assumed -->
  <cores count="1" warmup="0.991 us"/> <!-- fitted: warmup -->
  <matrix count="2" rows="256" cols="256" dataflow="ws" preload="overlapped" feed="4" sustained="0.861"> <!-- fitted: sustained; assumed: dataflow, preload, feed -->
    <format input="bf16" rate="2"/>
    <format input="f8" rate="2"/>
    <format input="i8" rate="4"/>
  </matrix>
  <vector lanes="4096" slow="4 cycles"/> <!-- assumed: four operations in each of the 8 x 128 lanes -->
  <accumulator size="16 MiB"/> <!-- assumed: the share of the core's 128 MiB that holds sums -->
  <scratchpad size="112 MiB"/>
  <dram size="32 GiB" bandwidth="1640 GB/s" sustained="0.847" latency="150 ns"/> <!-- fitted: sustained; assumed: latency -->
  <links topology="torus-2d" chips="256" wrap="16" bandwidth="90 GB/s"/> <!-- chips and bandwidth from github.com/jax-ml/scaling-book (tpus.md); assumed: topology, wrap -->
  <network bandwidth="12.5 GB/s"/> <!-- assumed -->
  <energy scale="0.6" dram="32 pJ/B"/> <!-- assumed -->
  <power static="60 W"/> <!-- assumed -->
  <process node="5 nm"/> <!-- assumed -->
  <validation points="70" error="0.109"/>
</target>
