<target version="1" name="ipu-gc200" family="wafer">
  <!-- Kiln's machine sized like the Graphcore Colossus Mk2 GC200, not its instruction set.
       Sources: thecharlieblake.co.uk/ipus for the 1,472 tiles, their 900 MB, the all-to-all exchange of
       8 TB/s, the bulk-synchronous execution and PCIe; convergedigest.com (2020/07) for the process.
       Published: 250 TFLOP/s in f16; 62.5 in f32, which was not checked.
       Left out: a tile's six threads, the time to load the matrix unit's weights, f16 sums, the exchange's
       code, streaming memory, and links that reach the tiles without the host's memory. -->
  <clock frequency="1325 MHz"/> <!-- assumed -->
  <!-- 32 bits a cycle into each tile are 7.8 TB/s. -->
  <mesh rows="32" cols="46" topology="all-to-all" link="32 bit" hop="60 cycles" sync="bsp"/> <!-- assumed: hop -->
  <matrix count="1" macs="64" shape="1x16x16"> <!-- assumed, as are the rates -->
    <format input="f16"/>
    <format input="f32" rate="0.25"/>
  </matrix>
  <vector lanes="4" slow="4 cycles"/> <!-- assumed -->
  <scratchpad size="624 KiB"/> <!-- assumed: 897 MiB in all -->
  <io bandwidth="32 GB/s"/> <!-- PCIe 4 x16, one way -->
  <links topology="full" chips="4" bandwidth="32 GB/s"/> <!-- assumed: two of the ten links to each neighbour -->
  <network topology="ring" bandwidth="32 GB/s" latency="1 us"/> <!-- assumed -->
  <energy scale="1" mesh="6 pJ/B"/> <!-- assumed: the exchange spans the chip -->
  <power static="60 W" cap="300 W"/> <!-- assumed -->
  <process node="7 nm"/>
</target>
