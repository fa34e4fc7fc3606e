// Fetches an instruction from the code image, and reads its operands with the given registers.
// It stops the simulation at any instruction or type that the testbench does not implement.
module decoder;
    `include "isa.vh"

    integer instruction, opcode, unit, result_register;
    // For each operand. A tensor's value is its address, and its items are its strides.
    reg signed [63:0] value[0:MAX_OPERANDS-1];
    reg signed [63:0] items[0:MAX_OPERANDS*MAX_RANK-1];
    integer space[0:MAX_OPERANDS-1], dtype[0:MAX_OPERANDS-1];
    integer rank;

    reg [64*REGISTER_COUNT-1:0] registers;
    integer at;  // the next word of the code

    // A letter for each operand: a Value, a List or a Tensor.
    task look_up(output [8*MAX_OPERANDS-1:0] kinds);
        case (opcode)
            HALT, FENCE, BARRIER: {unit, kinds} = row(SEQUENCER, "");
            JUMP: {unit, kinds} = row(SEQUENCER, "V");
            SET: {unit, kinds} = row(SEQUENCER, "VV");
            BRANCH_LT, BRANCH_NE, ADD, SUB, MIN, MAX: {unit, kinds} = row(SEQUENCER, "VVV");
            MADD: {unit, kinds} = row(SEQUENCER, "VVVV");
            SIGNAL, WAIT: {unit, kinds} = row(SEQUENCER, "VVV");
            DMA_LOAD: {unit, kinds} = row(LOAD_UNIT, "TTL");
            DMA_LOAD_PAD: {unit, kinds} = row(LOAD_UNIT, "TTLLLT");
            DMA_STORE: {unit, kinds} = row(STORE_UNIT, "TTL");
            MAT_MUL: {unit, kinds} = row(MATRIX_UNIT, "TTTLV");
            VEC_DOT: {unit, kinds} = row(VECTOR_UNIT, "TTTLV");
            VEC_COPY, VEC_CAST: {unit, kinds} = row(VECTOR_UNIT, "TTL");
            default:
            $fatal(1, "instruction %0d: opcode 0x%0h is not implemented", instruction, opcode);
        endcase
    endtask

    function [32+8*MAX_OPERANDS-1:0] row(input [31:0] queue, input [8*MAX_OPERANDS-1:0] kinds);
        row = {queue, kinds};
    endfunction

    task fetch(output [31:0] word);
        begin
            word = testbench.memory.code[at];
            at = at + 1;
        end
    endtask

    task read_value(output signed [63:0] number);
        reg [31:0] word;
        begin
            fetch(word);
            case (word[1:0])
                0: number = $signed(word[31:2]);
                1: number = registers[64*word[31:2]+:64];
                2: begin
                    fetch(number[31:0]);
                    fetch(number[63:32]);
                end
                default: $fatal(1, "instruction %0d: a value has a bad tag", instruction);
            endcase
        end
    endtask

    task read_operand(input integer operand, input [7:0] kind);
        reg [31:0] form;
        integer d;
        begin
            form = 0;
            if (kind != "V") fetch(form);
            space[operand] = form[15:8];
            dtype[operand] = form[31:16];
            if (kind == "T" && form[31:16] != U8 && form[31:16] != I8 && form[31:16] != I32)
                $fatal(1, "instruction %0d: type %0d is not implemented", instruction, form[31:16]);
            if (kind == "L") rank = form[7:0];
            else read_value(value[operand]);
            for (d = 0; d < form[7:0]; d = d + 1) read_value(items[operand*MAX_RANK+d]);
        end
    endtask

    task decode(input integer index, input [64*REGISTER_COUNT-1:0] current);
        reg [31:0] head;
        reg [8*MAX_OPERANDS-1:0] kinds;
        integer count, i;
        begin
            instruction = index;
            registers = current;
            at = testbench.memory.starts[index];
            fetch(head);
            opcode = head[15:0];
            count = head[23:16];
            look_up(kinds);
            if (head[31:24] != 0)
                $fatal(1, "instruction %0d: a product's extras are not implemented", index);
            result_register = testbench.memory.code[at] >> 2;
            for (i = 0; i < count; i = i + 1) read_operand(i, kinds[8*(count-1-i)+:8]);
            if (opcode == SIGNAL || opcode == WAIT) unit = value[0];
        end
    endtask

    function signed [63:0] item(input integer operand, dimension);
        item = items[operand*MAX_RANK+dimension];
    endfunction
endmodule
