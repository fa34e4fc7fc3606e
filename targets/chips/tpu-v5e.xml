<target version="1" name="tpu-v5e" family="systolic">
  <!-- Kiln's machine sized like Google's TPU v5e, not its instruction set.
       Sources: github.com/jax-ml/jax (tpu_info.py); github.com/jax-ml/scaling-book (tpus.md) for the clock and
       the four operations in each of the 8 x 128 lanes.
       Published: 197 TFLOP/s in bf16 and 394 TOP/s in i8.
       Left out: products of 4-bit integers, the scalar and transpose units, and tiled layouts. -->
  <clock frequency="1500 MHz"/>
  <cores count="1" warmup="0.9 us"/> <!-- assumed: warmup -->
  <matrix count="4" rows="128" cols="128" dataflow="ws" preload="overlapped" feed="4" sustained="0.9"> <!-- assumed: dataflow, preload, feed, sustained -->
    <format input="bf16"/>
    <format input="i8" rate="2"/>
  </matrix>
  <vector lanes="4096" slow="4 cycles"/> <!-- assumed: slow -->
  <accumulator size="16 MiB"/> <!-- assumed: the share of the core's 128 MiB that holds sums -->
  <scratchpad size="112 MiB"/>
  <dram size="16 GiB" bandwidth="820 GB/s" sustained="0.85" latency="150 ns"/> <!-- assumed: sustained, latency -->
  <links topology="torus-2d" chips="256" wrap="16" bandwidth="45 GB/s"/> <!-- from the scaling book -->
  <network bandwidth="3.125 GB/s"/> <!-- assumed -->
  <energy scale="0.8"/> <!-- assumed -->
  <power static="40 W"/> <!-- assumed -->
  <process node="5 nm"/> <!-- assumed -->
</target>
