<target version="1" name="tpu-v3" family="systolic">
  <!-- Kiln's machine sized like Google's TPU v3, not its instruction set.
       Sources: github.com/jax-ml/jax (tpu_info.py) for the cores; github.com/jax-ml/scaling-book (tpus.md) for
       DRAM and the links; github.com/PrincetonUniversity/LLMCompass for the clock.
       Published: 140 TFLOP/s in bf16 by JAX, which four arrays cannot reach at 940 MHz; they give 123.
       Left out: the scalar and transpose units, and tiled layouts. -->
  <clock frequency="940 MHz"/>
  <cores count="2" warmup="0.9 us"/> <!-- assumed: warmup -->
  <matrix count="2" rows="128" cols="128" dataflow="ws" preload="overlapped" feed="4" sustained="0.9"> <!-- assumed: dataflow, preload, feed, sustained -->
    <format input="bf16"/>
  </matrix>
  <vector lanes="2048" slow="4 cycles"/> <!-- assumed: two operations in each of the 8 x 128 lanes -->
  <accumulator size="4 MiB"/> <!-- assumed: the share of a core's 16 MiB that holds sums -->
  <scratchpad size="12 MiB"/>
  <dram size="32 GiB" bandwidth="900 GB/s" sustained="0.85" latency="150 ns"/> <!-- assumed: sustained, latency -->
  <links topology="torus-2d" chips="1024" wrap="32" bandwidth="100 GB/s"/> <!-- assumed: topology, wrap -->
  <network bandwidth="3.125 GB/s"/> <!-- assumed -->
  <energy scale="1.8"/> <!-- assumed -->
  <power static="120 W" cap="450 W"/> <!-- assumed -->
  <process node="16 nm"/> <!-- assumed -->
</target>
