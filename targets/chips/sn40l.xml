<target version="1" name="sn40l" family="wafer">
  <!-- Kiln's machine sized like the SambaNova SN40L, not its instruction set. A core stands for one
       compute unit and one memory unit.
       Sources: SambaNova's Hot Chips 2024 slides (sgpjbg.com/baogao/465014.html) for the 1,040 units, the
       three memories and the process. The bandwidths are a sixteenth of those of its 16-socket system.
       Published: 638 TFLOP/s in bf16.
       Left out: the two dies, units that work while data streams through them, the scalar and control
       networks, tensors other than constants in the tiers, and links that reach the cores without the
       host's memory. -->
  <clock frequency="1.6 GHz"/> <!-- assumed: with the array below, it gives the published peak -->
  <mesh rows="26" cols="40" link="512 bit" hop="2 cycles" sync="dataflow"/> <!-- assumed: shape, link, hop -->
  <matrix count="1" macs="192" shape="1x32x6"> <!-- assumed: 32 lanes of 6 stages -->
    <format input="bf16"/>
  </matrix>
  <vector lanes="32" slow="4 cycles"/> <!-- assumed -->
  <scratchpad size="512 KiB"/>
  <io bandwidth="64 GB/s"> <!-- assumed: this bandwidth, and the tiers' latencies and energies -->
    <tier name="hbm" size="64 GiB" bandwidth="1600 GB/s" latency="300 ns" energy="32 pJ/B"/>
    <tier name="ddr" size="1.5 TiB" bandwidth="100 GB/s" latency="300 ns" energy="160 pJ/B"/>
  </io>
  <links topology="full" chips="8" bandwidth="25 GB/s"/> <!-- assumed -->
  <energy scale="0.8"/> <!-- assumed -->
  <power static="120 W"/> <!-- assumed -->
  <process node="5 nm"/>
</target>
