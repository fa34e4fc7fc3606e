<target version="1" name="trainium" family="systolic">
  <!-- Kiln's machine sized like the AWS Trainium, not its instruction set.
       Sources: github.com/aws-neuron/aws-neuron-sdk: nki/guides/architecture for the clocks, lanes and on-chip
       memories, and about-neuron/arch/neuron-hardware for the cores, DRAM and peaks.
       Published: 190 TFLOP/s in bf16 and f8, 47.5 in f32, and 380 TOP/s in i8. The two arrays alone give 3% less.
       Left out: the general-purpose SIMD engine, the 128 partitions of the memories, and the least interval of 64
       cycles between products. -->
  <clock frequency="2.8 GHz"/>
  <cores count="2"/>
  <matrix rows="128" cols="128" dataflow="ws" preload="overlapped"> <!-- assumed: dataflow, preload -->
    <format input="f32" rate="0.25"/>
    <format input="tf32"/> <!-- assumed -->
    <format input="bf16"/>
    <format input="f16"/> <!-- assumed -->
    <format input="f8"/>
    <format input="i8" rate="2"/>
  </matrix>
  <!-- 128 vector lanes at 1.12 GHz and 128 scalar lanes at 1.4 GHz, as lanes at the array's clock -->
  <vector lanes="115" slow="2 cycles"/> <!-- assumed: the scalar lanes, and that only they have functions -->
  <accumulator size="2 MiB"/>
  <scratchpad size="24 MiB"/>
  <dram size="32 GiB" bandwidth="820 GB/s" sustained="0.85" latency="500 ns"/> <!-- assumed: sustained, latency -->
  <links topology="torus-2d" chips="16" bandwidth="48 GiB/s"/> <!-- assumed: topology, chips, and that the 384 GiB/s are four links both ways -->
  <network bandwidth="6.25 GB/s"/> <!-- assumed -->
  <power static="50 W"/> <!-- assumed -->
  <process node="7 nm"/> <!-- assumed, as are the energies -->
</target>
