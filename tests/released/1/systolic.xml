<target version="1" name="systolic" family="systolic">
  <clock frequency="1 GHz"/>
  <cores count="2" queue="64" barrier="50 cycles" launch="0 s" warmup="0 s"/>
  <matrix count="1" rows="8" cols="8" dataflow="ws" preload="overlapped" feed="1" sparse="2" sustained="1">
    <format input="f32" accumulate="f32" rate="0.25"/>
    <format input="tf32" accumulate="f32" rate="0.5"/>
    <format input="bf16" accumulate="f32" rate="1"/>
    <format input="f16" accumulate="f32" rate="1"/>
    <format input="f8" accumulate="f32" rate="1"/>
    <format input="i8" accumulate="i32" rate="1"/>
  </matrix>
  <vector lanes="1024" slow="8 cycles"/>
  <arithmetic floats="yes" sum="32 bit" overflow="wrap" rounding="half-up"/>
  <accumulator size="4 MiB"/>
  <scratchpad size="16 KiB"/>
  <sram size="64 KiB" bandwidth="100 GB/s" latency="50 cycles"/>
  <dram size="32 GiB" bandwidth="600 GB/s" sustained="1" latency="400 ns" burst="64 B"/>
  <links topology="switch" chips="8" wrap="1" bandwidth="100 GB/s" sustained="0.85" pair="1" latency="1 us" gap="500 ns" handshake="0 s" eager="0.5" energy="80 pJ/B"/>
  <network topology="switch" wrap="1" bandwidth="25 GB/s" sustained="0.85" pair="1" latency="5 us" gap="1 us" handshake="0 s" eager="0.5" energy="320 pJ/B"/>
  <energy scale="1" instruction="10 pJ" accumulator="1.1 pJ/B" scratchpad="1.75 pJ/B" sram="6 pJ/B" dram="40 pJ/B">
    <mac i8="100 fJ" i16="400 fJ" i32="1.5 pJ" i64="6 pJ" f4="150 fJ" f8="300 fJ" bf16="590 fJ" f16="720 fJ" tf32="800 fJ" f32="1.69 pJ" f64="6.5 pJ"/>
    <operation i8="40 fJ" i16="80 fJ" i32="200 fJ" i64="500 fJ" bf16="160 fJ" f16="250 fJ" f32="850 fJ" f64="3.2 pJ"/>
  </energy>
  <power static="15 W" cap="0 W"/>
  <process node="7 nm"/>
  <validation points="0" error="0"/>
</target>
