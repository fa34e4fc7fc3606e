<target version="1" name="a100" family="simt">
  <!-- Kiln's machine sized like the NVIDIA A100 SXM 80 GB, not its instruction set.
       Sources: github.com/stas00/ml-engineering (compute/accelerator) for the cores, clock, L2 and cap;
       github.com/ai-dynamo/aiconfigurator (systems) for DRAM and NVLink.
       Published: 312 TFLOP/s in bf16, 156 in tf32, 624 TOP/s in i8; 19.5 TFLOP/s in f32 on the lanes.
       Left out: the L1 cache, the two halves of the L2 and 4-bit integers. -->
  <clock frequency="1410 MHz"/>
  <cores count="108" warp="32" warps="64" registers="256 KiB" launch="2.06 us" overlap="0.402"/> <!-- fitted: launch, overlap; assumed: warps -->
  <matrix count="4" macs="256" shape="16x8x16" sparse="2" sustained="0.922" latency="144 cycles" alignment="16 B"> <!-- fitted: sustained, and latency, which stands for all between two steps; assumed: alignment, shape, sparse, f64 -->
    <format input="f64" rate="0.0625"/>
    <format input="tf32" rate="0.5"/>
    <format input="bf16"/>
    <format input="f16"/>
    <format input="i8" rate="2"/>
  </matrix>
  <vector lanes="64" slow="4 cycles"/> <!-- assumed: slow -->
  <scratchpad size="163 KiB"/> <!-- assumed: the most that CUDA gives a block, of 164 -->
  <cache size="40 MiB" bandwidth="5000 GB/s"/> <!-- assumed: bandwidth, as about 70% of a peak of 5120 B a cycle -->
  <dram size="80 GiB" bandwidth="2039 GB/s" sustained="0.799" latency="600 ns" burst="32 B" ramp="0.862 us"/> <!-- fitted: sustained, ramp; assumed: latency, burst -->
  <links topology="switch" chips="8" bandwidth="300 GB/s" sustained="0.709" pair="0.823" latency="5.91 us" gap="1.96 us" handshake="12.1 us" eager="0.495"/> <!-- fitted: sustained, pair, latency, gap, handshake, eager; assumed: topology, chips -->
  <network bandwidth="25 GB/s"/> <!-- assumed -->
  <energy scale="2.6"/> <!-- assumed: so that large products are near the cap -->
  <power static="80 W" cap="400 W"/> <!-- assumed: static -->
  <process node="7 nm"/> <!-- assumed -->
  <validation points="70" error="0.093"/>
</target>
