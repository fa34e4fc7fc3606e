<target version="1" name="wse-2" family="wafer">
  <!-- Kiln's machine sized like the Cerebras WSE-2, not its instruction set.
       Sources: anandtech.com (16626) for the 850,000 cores and the process; servethehome.com (Hot Chips 34)
       for a core's memory; nextplatform.com (2024/03/14) for its f16 unit; io-tech.fi for the 15 kW.
       Published: 7,500 TFLOP/s in dense f16, which is the vendor's figure but was not checked.
       Left out: skipping zeros, computing on words as they arrive, the routers' 24 colours and queues, and
       the cores that programs cannot use, which leave 750x994. -->
  <clock frequency="1.1 GHz"/> <!-- assumed -->
  <mesh rows="1000" cols="850" link="32 bit" hop="1 cycle" sync="dataflow"/> <!-- assumed: shape, link, hop -->
  <!-- The four-wide f16 unit. Wider types have half as many lanes. -->
  <matrix count="1" macs="4" shape="1x1x1">
    <format input="f16"/>
  </matrix>
  <vector lanes="2" slow="8 cycles"/> <!-- assumed -->
  <scratchpad size="48 KiB"/>
  <io bandwidth="150 GB/s"/> <!-- assumed -->
  <links chips="1"/> <!-- a wafer is a node -->
  <network bandwidth="150 GB/s"/> <!-- assumed -->
  <energy scale="1" scratchpad="0.4 pJ/B" instruction="2 pJ"/> <!-- assumed: small memories and tiny cores -->
  <power static="4 kW" cap="15 kW"/> <!-- assumed: static -->
  <process node="7 nm"/>
</target>
