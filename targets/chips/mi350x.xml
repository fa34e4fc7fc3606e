<target version="1" name="mi350x" family="simt">
  <!-- Kiln's machine sized like the AMD Instinct MI350X, not its instruction set.
       Sources: github.com/stas00/ml-engineering (compute/accelerator) for the memories and cap; AMD's data
       sheet, at second hand, for the cores and peaks.
       Published: 4614 TFLOP/s in f8 and 9228 in 4-bit floats.
       Left out: the L1 cache, each die's 4 MiB of L2 (the cache here is the one that the dies share), 6-bit
       floats, and packed arithmetic on the lanes. -->
  <clock frequency="2200 MHz"/> <!-- assumed: the clock at which this structure gives the published peak -->
  <cores count="256" warp="64" warps="32" registers="512 KiB" launch="3 us" overlap="0.8"/> <!-- assumed: all but count -->
  <matrix count="4" macs="512" shape="16x16x32" sparse="2" sustained="0.85" latency="32 cycles"> <!-- assumed: all but count and the rates of f8 and mxfp4 -->
    <format input="f64" rate="0.03125"/>
    <format input="f32" rate="0.0625"/>
    <format input="bf16"/>
    <format input="f16"/>
    <format input="f8" rate="2"/>
    <format input="mxfp8" rate="2"/>
    <format input="mxfp4" rate="4"/>
    <format input="i8" rate="2"/>
  </matrix>
  <vector lanes="64" slow="4 cycles"/> <!-- assumed -->
  <scratchpad size="160 KiB" banks="64"/> <!-- assumed -->
  <cache size="256 MiB" bandwidth="17 TB/s"/> <!-- assumed: bandwidth -->
  <dram size="288 GiB" bandwidth="8000 GB/s" sustained="0.8" latency="500 ns" burst="64 B" ramp="2 us"/> <!-- assumed: all but size and bandwidth -->
  <links topology="full" chips="8" bandwidth="72 GB/s" latency="4 us" gap="2 us"/> <!-- assumed: topology, latency, gap -->
  <network bandwidth="50 GB/s"/> <!-- assumed -->
  <energy scale="1.4" dram="32 pJ/B"/> <!-- assumed -->
  <power static="190 W" cap="1000 W"/> <!-- assumed: static -->
  <process node="3 nm"/> <!-- assumed -->
</target>
