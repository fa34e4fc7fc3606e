<target version="1" name="h100" family="simt">
  <!-- Kiln's machine sized like the NVIDIA H100 SXM, not its instruction set.
       Sources: github.com/stas00/ml-engineering (compute/accelerator) for the cores, clock, L2 and cap;
       github.com/jax-ml/scaling-book (gpus.md) for lanes and registers; github.com/ai-dynamo/aiconfigurator
       (systems) for DRAM and NVLink.
       Published: 989 TFLOP/s in bf16, 494.5 in tf32, 1979 in f8 and i8. The 67 of f32 on the lanes is for
       1980 MHz; at the matrix units' clock it is 8% less.
       Left out: the L1 cache, the copy engine, sums in the switch, and clusters, whose multicast is folded into the
       L2's bandwidth. -->
  <clock frequency="1830 MHz"/>
  <cores count="132" warp="32" warps="64" registers="256 KiB" port="128 B" launch="2.04 us" overlap="0.834"/> <!-- fitted: launch, overlap; assumed: warps, port -->
  <matrix count="4" macs="512" shape="16x8x16" group="4" sparse="2" sustained="0.853" latency="32 cycles" alignment="16 B"> <!-- fitted: sustained; assumed: alignment, shape, group, sparse, latency, f64 -->
    <format input="f64" rate="0.0625"/>
    <format input="tf32" rate="0.5"/>
    <format input="bf16"/>
    <format input="f16"/>
    <format input="f8" rate="2"/>
    <format input="i8" rate="2"/>
  </matrix>
  <vector lanes="128" slow="8 cycles"/> <!-- assumed: slow -->
  <scratchpad size="227 KiB"/> <!-- the most that CUDA gives a block, of 228 -->
  <cache size="50 MiB" bandwidth="15400 GB/s"/> <!-- fitted: bandwidth -->
  <dram size="80 GiB" bandwidth="3350 GB/s" sustained="0.864" latency="400 ns" burst="32 B" ramp="0.588 us"/> <!-- fitted: sustained, ramp; assumed: latency, burst -->
  <links topology="switch" chips="8" bandwidth="450 GB/s" sustained="0.98" pair="0.619" latency="2.6 us" gap="1.59 us" handshake="24.9 us" eager="0.506"/> <!-- fitted: sustained, pair, latency, gap, handshake, eager; assumed: topology, chips -->
  <network bandwidth="50 GB/s"/> <!-- assumed -->
  <energy scale="1.7" dram="32 pJ/B"/> <!-- assumed: so that large products are near the cap -->
  <power static="120 W" cap="700 W"/> <!-- assumed: static -->
  <process node="5 nm"/> <!-- assumed -->
  <validation points="70" error="0.065"/>
</target>
