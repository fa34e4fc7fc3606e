<target version="1" name="v100" family="simt">
  <!-- Kiln's machine sized like the NVIDIA V100 SXM2 32 GB, not its instruction set.
       Sources: github.com/jax-ml/scaling-book (gpus.md) for the cores and memories.
       Published: 125 TFLOP/s in f16 and 15.7 in f32 on the lanes (both assumed, as is the clock).
       Left out: the L1 cache. The real chip has no asynchronous copies. -->
  <clock frequency="1530 MHz"/>
  <cores count="80" warp="32" warps="64" registers="256 KiB" launch="5.95 us" overlap="0.65"/> <!-- fitted: launch, overlap; assumed: warps -->
  <matrix count="4" macs="128" shape="16x16x4" sustained="0.912" latency="14 cycles"> <!-- fitted: sustained; assumed: the rest, for eight units of 64 that work in pairs -->
    <format input="f16"/>
  </matrix>
  <vector lanes="64" slow="4 cycles"/> <!-- assumed -->
  <scratchpad size="96 KiB"/>
  <cache size="6 MiB" bandwidth="2500 GB/s"/> <!-- assumed: bandwidth -->
  <dram size="32 GiB" bandwidth="900 GB/s" sustained="0.95" latency="500 ns" burst="32 B" ramp="3.41 us"/> <!-- fitted: ramp; assumed: sustained, latency, burst -->
  <links topology="torus-3d" chips="8" bandwidth="50 GB/s" latency="4 us" gap="2 us"/> <!-- assumed: a cube with two NVLinks on each edge, for the hybrid cube mesh -->
  <network bandwidth="6.25 GB/s"/> <!-- assumed -->
  <energy scale="3.6"/> <!-- assumed: so that large products are near the cap -->
  <power static="50 W" cap="300 W"/> <!-- assumed -->
  <process node="12 nm"/> <!-- assumed -->
  <validation points="16" error="0.069"/>
</target>
