<target version="1" name="trainium2" family="systolic">
  <!-- Kiln's machine sized like the AWS Trainium2, not its instruction set.
       Sources: github.com/aws-neuron/aws-neuron-sdk: nki/guides/architecture for the clocks, arrays, lanes and
       on-chip memories, and about-neuron/arch/neuron-hardware for the cores, DRAM and peaks.
       Published: 667 TFLOP/s in bf16, 1,299 in f8 and 181 in f32. The guide gives an array 79 in bf16, so the eight
       have about 630, which is 6% less, and a quarter of that in f32, which is 13% less. The source does not say where
       the rest comes from; the other engines may be counted.
       Left out: structured sparsity, the general-purpose SIMD engine, the 128 partitions of the memories, and the
       stacks of DRAM that each belong to two cores. -->
  <clock frequency="2.4 GHz"/>
  <cores count="8"/>
  <matrix rows="128" cols="128" dataflow="ws" preload="overlapped"> <!-- assumed: dataflow, preload -->
    <format input="f32" rate="0.25"/> <!-- assumed: as in the first Trainium -->
    <format input="tf32"/> <!-- assumed -->
    <format input="bf16"/>
    <format input="f16"/> <!-- assumed -->
    <format input="f8" rate="2"/>
  </matrix>
  <!-- 512 vector lanes of bf16 at 0.96 GHz and 128 scalar lanes at 1.2 GHz, as lanes at the array's clock -->
  <vector lanes="269" slow="4 cycles"/> <!-- assumed: the scalar lanes, and that only they have functions -->
  <accumulator size="2 MiB"/>
  <scratchpad size="28 MiB"/>
  <dram size="96 GiB" bandwidth="2900 GB/s" sustained="0.85" latency="500 ns"/> <!-- assumed: sustained, latency -->
  <links topology="torus-2d" chips="16" bandwidth="160 GB/s"/> <!-- assumed: that the 1280 GB/s are four links both ways -->
  <network bandwidth="25 GB/s"/> <!-- assumed -->
  <energy scale="0.8"/> <!-- assumed -->
  <power static="100 W"/> <!-- assumed -->
  <process node="5 nm"/> <!-- assumed -->
</target>
