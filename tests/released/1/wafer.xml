<target version="1" name="wafer" family="wafer">
  <clock frequency="1 GHz"/>
  <mesh rows="6" cols="6" link="32 bit" hop="1 cycle" sync="dataflow" topology="grid"/>
  <matrix count="1" sparse="1" sustained="1" macs="256" shape="1x1x1"/>
  <vector lanes="4" slow="8 cycles"/>
  <arithmetic floats="yes" sum="32 bit" overflow="wrap" rounding="half-up"/>
  <scratchpad size="48 KiB"/>
  <defects rate="0" seed="1" dead="1,1"/>
  <io bandwidth="150 GB/s">
    <tier name="hbm" size="1 GiB" bandwidth="1 TB/s" latency="100 ns" energy="40 pJ/B"/>
  </io>
  <links topology="switch" chips="8" wrap="1" bandwidth="100 GB/s" sustained="0.85" pair="1" latency="1 us" gap="500 ns" handshake="0 s" eager="0.5" energy="80 pJ/B"/>
  <network topology="switch" wrap="1" bandwidth="25 GB/s" sustained="0.85" pair="1" latency="5 us" gap="1 us" handshake="0 s" eager="0.5" energy="320 pJ/B"/>
  <energy scale="1" instruction="10 pJ" scratchpad="1.1 pJ/B" mesh="800 fJ/B" io="80 pJ/B">
    <mac i8="100 fJ" i16="400 fJ" i32="1.5 pJ" i64="6 pJ" f4="150 fJ" f8="300 fJ" bf16="590 fJ" f16="720 fJ" tf32="800 fJ" f32="1.69 pJ" f64="6.5 pJ"/>
    <operation i8="40 fJ" i16="80 fJ" i32="200 fJ" i64="500 fJ" bf16="160 fJ" f16="250 fJ" f32="850 fJ" f64="3.2 pJ"/>
  </energy>
  <power static="1 kW" cap="0 W"/>
  <process node="7 nm"/>
  <validation points="0" error="0"/>
</target>
