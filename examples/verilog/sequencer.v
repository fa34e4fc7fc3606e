// Runs the integer and control instructions, one each cycle, and puts the others in the queues of
// their units with a copy of its registers.
module sequencer (
    input clock,
    input reset,
    output reg halted
);
    `include "vectors.vh"
    `include "isa.vh"

    decoder now ();

    reg [63:0] first_registers[0:REGISTER_COUNT-1];
    reg [64*REGISTER_COUNT-1:0] registers;
    integer next, i;

    task calculate(input integer step);
        reg signed [63:0] result;
        begin
            case (now.opcode)
                SET: result = now.value[1];
                ADD: result = now.value[1] + now.value[2];
                SUB: result = now.value[1] - now.value[2];
                MIN: result = now.value[1] < now.value[2] ? now.value[1] : now.value[2];
                MAX: result = now.value[1] > now.value[2] ? now.value[1] : now.value[2];
                MADD: result = now.value[1] * now.value[2] + now.value[3];
            endcase
            registers[64*now.result_register+:64] = result;
            testbench.scoreboard.check_register(step, now.result_register, result);
        end
    endtask

    task steer(input integer step);
        begin
            case (now.opcode)
                JUMP: next = now.value[0];
                BRANCH_LT: if (now.value[0] < now.value[1]) next = now.value[2];
                BRANCH_NE: if (now.value[0] != now.value[1]) next = now.value[2];
                HALT, FENCE, BARRIER: while (!testbench.units_are_idle) @(negedge clock);
            endcase
            testbench.scoreboard.check_memory(step, 0);
            halted = now.opcode == HALT;
        end
    endtask

    task issue;
        integer step;
        case (now.unit)
            LOAD_UNIT: testbench.load.push(now.instruction, registers);
            STORE_UNIT: testbench.store.push(now.instruction, registers);
            MATRIX_UNIT: testbench.matrix.push(now.instruction, registers);
            VECTOR_UNIT: testbench.vector.push(now.instruction, registers);
            default: begin
                testbench.scoreboard.find_step(SEQUENCER, now.instruction, step);
                if (now.opcode >= SET && now.opcode <= MADD) calculate(step);
                else steer(step);
            end
        endcase
    endtask

    initial begin
        halted = 0;
        $readmemh("registers.hex", first_registers);
        for (i = 0; i < REGISTER_COUNT; i = i + 1) registers[64*i+:64] = first_registers[i];
        next = KILN_FIRST_INSTRUCTION;
        @(negedge reset);
        while (!halted) begin
            @(negedge clock);
            now.decode(next, registers);
            next = next + 1;
            issue;
        end
    end
endmodule
