<!-- The machine that testbench.v builds. Its memories are small, so a product takes many tiles.
     Its vector unit is narrow, so that the compiler gives the array all but the thinnest ones. -->
<target version="1" name="verilog-example" family="systolic">
  <clock frequency="100 MHz"/>
  <cores count="1" queue="8"/>
  <matrix rows="4" cols="4" dataflow="ws" preload="serial">
    <format input="i8" accumulate="i32"/>
  </matrix>
  <vector lanes="1"/>
  <accumulator size="1 KiB"/>
  <scratchpad size="1 KiB"/>
  <dram size="16 MiB" bandwidth="400 MB/s" latency="100 ns" burst="16 B"/>
</target>
