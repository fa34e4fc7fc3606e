<target version="1" name="gaudi3" family="systolic">
  <!-- Kiln's machine sized like the Intel Gaudi 3, not its instruction set. A core is a matrix engine with 8 of
       the 64 vector cores.
       Sources: github.com/stas00/ml-engineering (compute/accelerator) for the clock, arrays and peaks; Intel's Hot
       Chips 2024 slides for the vector cores, memories, power and process; docs.habana.ai (TPC User Guide) for a
       vector core's 128 lanes of 16 bits.
       Published: 1,677 TFLOP/s in bf16 and in f8. The slides say 1,835, which takes 1.75 GHz. So does their
       28.7 for the lanes, which here have 26.2.
       Left out: products in f32 and tf32, the two dies and the media engines. The real shared
       memory is a cache, from which the engines stream; here the compiler manages it, and each has buffers too. -->
  <clock frequency="1600 MHz"/>
  <cores count="8"/>
  <matrix rows="256" cols="256" dataflow="os" preload="overlapped"> <!-- assumed: dataflow, preload -->
    <format input="bf16"/>
    <format input="f16"/> <!-- assumed -->
    <format input="f8"/>
  </matrix>
  <vector lanes="1024" slow="8 cycles"/> <!-- assumed: slow, and that they have the array's clock -->
  <accumulator size="1 MiB"/> <!-- assumed: four sums for each cell -->
  <scratchpad size="2 MiB"/> <!-- assumed -->
  <sram size="96 MB" bandwidth="12.8 TB/s"/>
  <dram size="128 GB" bandwidth="3670 GB/s" sustained="0.85" latency="400 ns"/> <!-- assumed: sustained, latency -->
  <links topology="full" chips="8" bandwidth="75 GB/s" latency="4 us"/> <!-- assumed: three of the 24 ports to each neighbour, and the latency -->
  <network bandwidth="75 GB/s"/> <!-- assumed -->
  <energy scale="0.8"/> <!-- assumed -->
  <power static="150 W" cap="900 W"/> <!-- assumed: static -->
  <process node="5 nm"/>
</target>
