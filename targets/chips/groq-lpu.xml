<target version="1" name="groq-lpu" family="wafer">
  <!-- Kiln's machine sized like the first Groq LPU (the TSP), not its instruction set.
       Sources: techpowerup.com (news on Groq) for the one core, its 320x320 products, 5,120 lanes and
       230 MB; linleygroup.com (2020/11/10) for PCIe; techspot.com (83719) for the 300 W.
       Published: 750 TOP/s in i8, 188 TFLOP/s in f16.
       Left out: chaining the units, so that lanes, arrays and memory all work at once; the depth of
       their pipelines; memory banks; and links that reach the cores without the host's memory. -->
  <clock frequency="900 MHz"/> <!-- assumed -->
  <!-- The link is how one kernel's result is laid out for the next: 32 streams of 320 bytes. -->
  <mesh rows="1" cols="1" link="81920 bit" hop="1 cycle" sync="dataflow"/> <!-- assumed: link, hop -->
  <!-- A step is at least the 32 cycles that installing an array's weights takes. -->
  <matrix count="4" macs="102400" shape="32x320x320"> <!-- assumed: count, the step's M -->
    <format input="i8"/>
    <format input="f16" rate="0.25"/>
  </matrix>
  <vector lanes="5120" slow="4 cycles"/> <!-- assumed: slow -->
  <scratchpad size="220 MiB"/> <!-- 230 million bytes -->
  <io bandwidth="32 GB/s"/> <!-- PCIe 4 x16, one way -->
  <links topology="full" chips="8" bandwidth="15 GB/s"/> <!-- assumed -->
  <network bandwidth="60 GB/s" latency="2 us"/> <!-- assumed: four links, and a switch for the dragonfly -->
  <energy scale="1.7" instruction="2 nJ"/> <!-- assumed: an instruction steers the whole chip -->
  <power static="60 W" cap="300 W"/> <!-- assumed: static -->
  <process node="14 nm"/> <!-- assumed -->
</target>
