<target version="1" name="h200" extends="h100">
  <!-- Kiln's machine sized like the NVIDIA H200 SXM: an H100 with other memory, and no fit of its own.
       Sources: github.com/ai-dynamo/aiconfigurator (systems).
       Published: the peaks of the H100.
       Left out: what h100 leaves out. -->
  <dram size="141 GiB" bandwidth="4800 GB/s"/>
  <validation points="100" error="0.072"/>
</target>
