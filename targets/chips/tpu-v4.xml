<target version="1" name="tpu-v4" family="systolic">
  <!-- Kiln's machine sized like Google's TPU v4, not its instruction set.
       Sources: docs.cloud.google.com/tpu/docs/v4 for the cores, DRAM and least power; github.com/jax-ml/jax
       (tpu_info.py) for the arrays and on-chip memories.
       Published: 275 TFLOP/s in bf16 and 275 TOP/s in i8.
       Left out: the scalar, transpose and embedding units, tiled layouts, and the
       11 us that it takes to launch a whole program. -->
  <clock frequency="1050 MHz"/> <!-- assumed: the clock at which this structure gives the published peak -->
  <cores count="2" warmup="0.843 us"/> <!-- fitted: warmup -->
  <matrix count="4" rows="128" cols="128" dataflow="ws" preload="overlapped" feed="4" sustained="0.99"> <!-- fitted: sustained; assumed: dataflow, preload, feed -->
    <format input="bf16"/>
    <format input="i8"/>
  </matrix>
  <vector lanes="2048" slow="4 cycles"/> <!-- assumed: two operations in each of the 8 x 128 lanes -->
  <accumulator size="4 MiB"/> <!-- assumed: the share of a core's 16 MiB that holds sums -->
  <scratchpad size="12 MiB"/>
  <sram size="128 MiB" bandwidth="2 TB/s"/> <!-- assumed: bandwidth -->
  <dram size="32 GiB" bandwidth="1200 GB/s" sustained="0.777" latency="150 ns"/> <!-- fitted: sustained; assumed: latency -->
  <links topology="torus-3d" chips="4096" wrap="4" bandwidth="45 GB/s"/> <!-- bandwidth from github.com/jax-ml/scaling-book (tpus.md); assumed: wrap -->
  <network bandwidth="6.25 GB/s"/> <!-- assumed -->
  <power static="90 W"/>
  <process node="7 nm"/> <!-- assumed, as are the energies -->
  <validation points="118" error="0.216"/>
</target>
