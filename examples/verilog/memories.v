// The machine's memories, filled from the exported images. What those leave out stays unknown, so a
// read of it spoils a result. Each byte remembers the step that last wrote it.
module memories;
    `include "vectors.vh"
    `include "isa.vh"

    localparam SPAD_BYTES = KILN_TARGET_SCRATCHPAD_SIZE, ACC_BYTES = KILN_TARGET_ACCUMULATOR_SIZE;

    // A memory may be empty, so each has a spare byte.
    reg [31:0] code[0:KILN_CODE_WORDS-1];
    reg [31:0] starts[0:KILN_INSTRUCTION_COUNT-1];
    reg [7:0] dram[0:KILN_DRAM_BYTES];
    reg [7:0] constants[0:KILN_CONST_BYTES];
    reg [7:0] state[0:KILN_STATE_BYTES];
    reg [7:0] spad[0:SPAD_BYTES];
    reg [7:0] acc[0:ACC_BYTES];
    integer writers[0:KILN_DRAM_BYTES+KILN_STATE_BYTES+SPAD_BYTES+ACC_BYTES];

    initial begin
        $readmemh("code.hex", code);
        $readmemh("starts.hex", starts);
        $readmemh("dram.hex", dram);
        $readmemh("const.hex", constants);
        $readmemh("state.hex", state);
    end

    function automatic [7:0] byte_at(input integer space, input signed [63:0] address);
        case (space)
            DRAM: byte_at = dram[address];
            CONST: byte_at = constants[address];
            STATE: byte_at = state[address];
            SPAD: byte_at = spad[address];
            ACC: byte_at = acc[address];
            default: byte_at = 8'hxx;
        endcase
    endfunction

    // A byte's place among `writers`.
    function automatic integer slot(input integer space, input signed [63:0] address);
        case (space)
            DRAM: slot = address;
            STATE: slot = KILN_DRAM_BYTES + address;
            SPAD: slot = KILN_DRAM_BYTES + KILN_STATE_BYTES + address;
            default: slot = KILN_DRAM_BYTES + KILN_STATE_BYTES + SPAD_BYTES + address;
        endcase
    endfunction

    function automatic integer size_of(input integer dtype);
        size_of = dtype == I32 ? 4 : 1;
    endfunction

    function automatic signed [31:0] read(input integer space, dtype, input signed [63:0] address);
        integer i;
        begin
            read = byte_at(space, address);
            if (dtype == I8) read = $signed(read[7:0]);
            for (i = 1; i < size_of(dtype); i = i + 1) read[8*i+:8] = byte_at(space, address + i);
        end
    endfunction

    // Adds the bytes that `step` had not yet written to `count`.
    task automatic write(input integer space, dtype, input signed [63:0] address,
                         input [31:0] value, input integer step, inout integer count);
        integer i;
        for (i = 0; i < size_of(dtype); i = i + 1) begin
            case (space)
                DRAM: dram[address+i] = value[8*i+:8];
                STATE: state[address+i] = value[8*i+:8];
                SPAD: spad[address+i] = value[8*i+:8];
                ACC: acc[address+i] = value[8*i+:8];
            endcase
            count = count + (writers[slot(space, address+i)] !== step);
            writers[slot(space, address+i)] = step;
        end
    endtask
endmodule
