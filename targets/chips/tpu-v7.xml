<target version="1" name="tpu-v7" family="systolic">
  <!-- Kiln's machine sized like Google's TPU v7 (Ironwood), not its instruction set.
       Sources: github.com/jax-ml/jax (tpu_info.py).
       Published: 2310 TFLOP/s in bf16 and 4600 in f8. Four arrays would need 4.4 GHz for that, so half that
       clock and two multiply-adds a cell are assumed.
       Left out: the scalar, transpose and embedding units, tiled layouts, and that
       each core has a half of DRAM to itself. -->
  <clock frequency="2200 MHz"/> <!-- assumed -->
  <cores count="2" warmup="0.9 us"/> <!-- assumed: warmup -->
  <matrix count="2" rows="256" cols="256" dataflow="ws" preload="overlapped" feed="4" sustained="0.9"> <!-- assumed: dataflow, preload, feed, sustained -->
    <format input="bf16" rate="2"/>
    <format input="f8" rate="4"/>
  </matrix>
  <vector lanes="4096" slow="4 cycles"/> <!-- assumed: four operations in each of the 8 x 128 lanes -->
  <accumulator size="16 MiB"/> <!-- assumed: the share of a core's 64 MiB that holds sums -->
  <scratchpad size="48 MiB"/>
  <dram size="192 GiB" bandwidth="7400 GB/s" sustained="0.85" latency="150 ns"/> <!-- assumed: sustained, latency -->
  <links topology="torus-3d" chips="9216" wrap="4" bandwidth="100 GB/s"/> <!-- chips, and 1200 GB/s in all, from Google's data sheet at second hand; assumed: topology, wrap -->
  <network bandwidth="12.5 GB/s"/> <!-- assumed -->
  <energy scale="0.5" dram="32 pJ/B"/> <!-- assumed -->
  <power static="180 W"/> <!-- assumed -->
  <process node="3 nm"/> <!-- assumed -->
</target>
