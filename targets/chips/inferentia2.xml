<target version="1" name="inferentia2" extends="trainium">
  <!-- Kiln's machine sized like the AWS Inferentia2, not its instruction set.
       Sources: as for trainium, whose two cores and DRAM it has. The chips differ in the links between them.
       Published: 190 TFLOP/s in bf16 and f8, 47.5 in f32, and 380 TOP/s in i8.
       Left out: what trainium leaves out. Its assumed values are assumed here too. -->
  <links topology="ring" chips="12" bandwidth="48 GiB/s"/> <!-- assumed: topology, chips, and that the 192 GiB/s are two links both ways -->
</target>
