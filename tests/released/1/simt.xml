<target version="1" name="simt" family="simt">
  <clock frequency="1.4 GHz"/>
  <cores count="2" warp="32" warps="64" registers="256 KiB" launch="2 us" threads="1024" blocks="32" issue="4" port="64 B" overlap="1"/>
  <matrix count="4" sparse="2" sustained="1" macs="256" shape="16x8x16" group="1" latency="0 cycles" alignment="1 B">
    <format input="f32" accumulate="f32" rate="0.25"/>
    <format input="tf32" accumulate="f32" rate="0.5"/>
    <format input="bf16" accumulate="f32" rate="1"/>
    <format input="f16" accumulate="f32" rate="1"/>
    <format input="f8" accumulate="f32" rate="2"/>
    <format input="i8" accumulate="i32" rate="2"/>
  </matrix>
  <vector lanes="64" slow="4 cycles" latency="4 cycles"/>
  <arithmetic floats="yes" sum="32 bit" overflow="wrap" rounding="half-up"/>
  <scratchpad size="16 KiB" banks="32" latency="24 cycles"/>
  <cache size="40 MiB" bandwidth="7 TB/s" latency="200 cycles"/>
  <dram size="80 GiB" bandwidth="2 TB/s" sustained="0.9" latency="400 ns" ramp="0 s" burst="32 B"/>
  <links topology="switch" chips="8" wrap="1" bandwidth="100 GB/s" sustained="0.85" pair="1" latency="1 us" gap="500 ns" handshake="0 s" eager="0.5" energy="80 pJ/B"/>
  <network topology="switch" wrap="1" bandwidth="25 GB/s" sustained="0.85" pair="1" latency="5 us" gap="1 us" handshake="0 s" eager="0.5" energy="320 pJ/B"/>
  <energy scale="1" instruction="10 pJ" registers="300 fJ/B" scratchpad="1.1 pJ/B" cache="6 pJ/B" dram="40 pJ/B">
    <mac i8="100 fJ" i16="400 fJ" i32="1.5 pJ" i64="6 pJ" f4="150 fJ" f8="300 fJ" bf16="590 fJ" f16="720 fJ" tf32="800 fJ" f32="1.69 pJ" f64="6.5 pJ"/>
    <operation i8="40 fJ" i16="80 fJ" i32="200 fJ" i64="500 fJ" bf16="160 fJ" f16="250 fJ" f32="850 fJ" f64="3.2 pJ"/>
  </energy>
  <power static="60 W" cap="0 W"/>
  <process node="7 nm"/>
  <validation points="0" error="0"/>
</target>
