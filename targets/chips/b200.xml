<target version="1" name="b200" family="simt">
  <!-- Kiln's machine sized like the NVIDIA B200, not its instruction set.
       Sources: github.com/jax-ml/scaling-book (gpus.md) for the cores and their memories;
       github.com/ai-dynamo/aiconfigurator (systems) for the peaks, DRAM, NVLink and cap.
       Published: 2250 TFLOP/s in bf16, 1125 in tf32, 4500 in f8 and i8, 9000 in 4-bit floats. The 80 of f32 on
       the lanes is a rounded figure for a higher clock; here they reach 70.
       Left out: f64 products, the L1 cache, tensor memory, the copy engine, the two dies, sums in the switch, and
       clusters, whose multicast is folded into the L2's bandwidth, the port and the banks. -->
  <clock frequency="1856 MHz"/> <!-- assumed: the clock at which this structure gives the published peak -->
  <cores count="148" warp="32" warps="64" registers="256 KiB" port="128 B" launch="1.57 us" overlap="0.473"/> <!-- fitted: launch, overlap; assumed: warps, port -->
  <matrix count="4" macs="1024" shape="16x16x16" group="8" sparse="2" sustained="0.923" latency="32 cycles" alignment="16 B"> <!-- fitted: sustained; assumed: alignment, macs, shape, group, sparse, latency -->
    <format input="tf32" rate="0.5"/>
    <format input="bf16"/>
    <format input="f16"/>
    <format input="f8" rate="2"/>
    <format input="mxfp8" rate="2"/>
    <format input="mxfp4" rate="4"/>
    <format input="nvfp4" rate="4"/>
    <format input="i8" rate="2"/>
  </matrix>
  <vector lanes="128" slow="8 cycles"/> <!-- assumed: slow -->
  <scratchpad size="227 KiB" banks="64"/> <!-- assumed; the size is the most that CUDA gives a block -->
  <cache size="126 MiB" bandwidth="32700 GB/s"/> <!-- fitted: bandwidth -->
  <dram size="180 GiB" bandwidth="7700 GB/s" sustained="0.843" latency="400 ns" burst="32 B" ramp="0.977 us"/> <!-- fitted: sustained, ramp; assumed: latency, burst -->
  <links topology="switch" chips="8" bandwidth="900 GB/s" sustained="0.728" pair="0.741" latency="5.85 us" gap="2.61 us" handshake="4.2 us" eager="0.509"/> <!-- fitted: sustained, pair, latency, gap, handshake, eager; assumed: topology, chips -->
  <network bandwidth="50 GB/s"/> <!-- assumed -->
  <energy scale="1.7" dram="32 pJ/B"/> <!-- assumed: so that large products are near the cap -->
  <power static="190 W" cap="1000 W"/> <!-- assumed: static -->
  <process node="5 nm"/> <!-- assumed -->
  <validation points="69" error="0.092"/>
</target>
