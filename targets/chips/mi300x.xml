<target version="1" name="mi300x" family="simt">
  <!-- Kiln's machine sized like the AMD Instinct MI300X, not its instruction set.
       Sources: github.com/ROCm/ROCm (docs/reference/gpu-arch-specs.rst) for the cores and memories;
       github.com/stas00/ml-engineering (compute/accelerator) for the clock, matrix units, bandwidth and cap.
       Published: 1307 TFLOP/s in bf16, 653.7 in tf32, 163.4 in f32, 2610 in f8, 2600 TOP/s in i8.
       Left out: the L1 cache, each die's 4 MiB of L2 (the cache here is the one that the dies share), and packed
       arithmetic on the lanes. -->
  <clock frequency="2100 MHz"/>
  <cores count="304" warp="64" warps="32" registers="512 KiB" launch="3 us" overlap="0.8"/> <!-- assumed: warps, launch, overlap -->
  <matrix count="4" macs="256" shape="16x16x16" sparse="2" sustained="0.85" latency="32 cycles"> <!-- assumed: shape, sparse, sustained, latency, f64 -->
    <format input="f64" rate="0.125"/>
    <format input="f32" rate="0.125"/>
    <format input="tf32" rate="0.5"/>
    <format input="bf16"/>
    <format input="f16"/>
    <format input="f8" rate="2"/>
    <format input="i8" rate="2"/>
  </matrix>
  <vector lanes="64" slow="4 cycles"/> <!-- assumed -->
  <scratchpad size="64 KiB"/>
  <cache size="256 MiB" bandwidth="17 TB/s"/> <!-- assumed: bandwidth -->
  <dram size="192 GiB" bandwidth="5300 GB/s" sustained="0.8" latency="500 ns" burst="64 B" ramp="2 us"/> <!-- assumed: all but size and bandwidth -->
  <links topology="full" chips="8" bandwidth="64 GB/s" latency="4 us" gap="2 us"/> <!-- assumed -->
  <network bandwidth="50 GB/s"/> <!-- assumed -->
  <energy scale="1.7" dram="32 pJ/B"/> <!-- assumed -->
  <power static="140 W" cap="750 W"/> <!-- assumed: static -->
  <process node="5 nm"/> <!-- assumed -->
</target>
