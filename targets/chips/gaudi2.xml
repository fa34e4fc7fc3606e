<target version="1" name="gaudi2" family="systolic">
  <!-- Kiln's machine sized like the Intel Gaudi 2, not its instruction set. A core is a matrix engine with 12 of
       the 24 vector cores.
       Sources: github.com/stas00/ml-engineering (compute/accelerator) for the clocks, arrays, memories, power and
       peaks; pcguia.pt for the vector cores, and docs.habana.ai (TPC User Guide) for their 128 lanes of 16 bits;
       Intel's Hot Chips 2024 slides for the process.
       Published: 432 TFLOP/s in bf16 and 865 in f8.
       Left out: products in f32, tf32 and integers, the arrays' other geometries and the media engines.
       The real engines stream from the shared memory; here each has buffers of its own as well. -->
  <clock frequency="1650 MHz"/>
  <cores count="2"/>
  <matrix rows="256" cols="256" dataflow="os" preload="overlapped"> <!-- assumed: dataflow, preload -->
    <format input="bf16"/>
    <format input="f16"/> <!-- assumed -->
    <format input="f8" rate="2"/>
  </matrix>
  <vector lanes="1676" slow="8 cycles"/> <!-- 12 x 128 at 1.8 GHz, as lanes at the array's clock; assumed: slow -->
  <accumulator size="1 MiB"/> <!-- assumed: four sums for each cell -->
  <scratchpad size="2 MiB"/> <!-- assumed -->
  <sram size="48 MiB" bandwidth="6.4 TB/s"/> <!-- assumed: bandwidth, as half of Gaudi 3's -->
  <dram size="96 GB" bandwidth="2460 GB/s" sustained="0.85" latency="400 ns"/> <!-- assumed: sustained, latency -->
  <links topology="full" chips="8" bandwidth="37.5 GB/s" latency="4 us"/> <!-- assumed: three of the 24 ports to each neighbour, and the latency -->
  <network bandwidth="37.5 GB/s"/> <!-- assumed -->
  <power static="100 W" cap="600 W"/> <!-- assumed: static -->
  <process node="7 nm"/> <!-- the energies are assumed -->
</target>
