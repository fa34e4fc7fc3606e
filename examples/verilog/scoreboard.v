// Holds the machine to the expected vectors, and stops the simulation at the first difference.
// Units finish in an order of their own, so each queue has its own place among the steps.
module scoreboard;
    `include "vectors.vh"
    `include "isa.vh"

    reg [135:0] steps[0:KILN_STEP_COUNT-1];
    reg [175:0] writes[0:KILN_WRITE_COUNT-1];
    reg [7:0] expected_dram[0:KILN_DRAM_BYTES];
    reg [7:0] expected_state[0:KILN_STATE_BYTES];
    integer next_step[SEQUENCER:VECTOR_UNIT];
    integer steps_checked = 0, writes_checked = 0, bytes_checked = 0;

    initial begin : read_files
        integer queue;
        $readmemh("steps.hex", steps);
        $readmemh("writes.hex", writes);
        $readmemh("expected_dram.hex", expected_dram);
        $readmemh("expected_state.hex", expected_state);
        for (queue = SEQUENCER; queue <= VECTOR_UNIT; queue = queue + 1) next_step[queue] = 0;
    end

    task automatic find_step(input integer queue, instruction, output integer step);
        begin
            step = next_step[queue];
            while (step < KILN_STEP_COUNT && steps[step][135:128] !== queue) step = step + 1;
            if (step == KILN_STEP_COUNT)
                $fatal(1, "queue %0d runs instruction %0d, but has no step left", queue,
                       instruction);
            if (steps[step][95:64] !== instruction)
                $fatal(1, "step %0d: queue %0d runs instruction %0d, expected %0d", step, queue,
                       instruction, steps[step][95:64]);
            next_step[queue] = step + 1;
        end
    endtask

    task automatic check_register(input integer step, number, input [63:0] value);
        reg [175:0] made;
        begin
            made = {REGISTER[7:0], 8'd8, 32'd0, 32'd0, number, value};
            if (steps[step][31:0] !== 1 || writes[steps[step][63:32]] !== made)
                $fatal(1, "step %0d, instruction %0d: r%0d becomes %h, expected the write %h", step,
                       steps[step][95:64], number, value, writes[steps[step][63:32]]);
            steps_checked = steps_checked + 1;
            writes_checked = writes_checked + 1;
        end
    endtask

    // Adds its size to `count`.
    task automatic check_write(input integer step, index, inout integer count);
        reg [7:0] space, size, found;
        reg [31:0] writer;
        reg [63:0] address, data;
        integer i;
        begin
            {space, size, writer, address, data} = writes[index];
            if (^writes[index] === 1'bx) $fatal(1, "step %0d: write %0d is missing", step, index);
            for (i = 0; i < size; i = i + 1) begin
                found = testbench.memory.byte_at(space, address + i);
                if (testbench.memory.writers[testbench.memory.slot(space, address+i)] !== step)
                    $fatal(1, "step %0d, instruction %0d: byte %0d of space %0d is not written",
                           step, steps[step][95:64], address + i, space);
                if (found !== data[8*i+:8])
                    $fatal(1, "step %0d, instruction %0d: byte %0d of space %0d is %h, expected %h",
                           step, steps[step][95:64], address + i, space, found, data[8*i+:8]);
            end
            count = count + size;
            writes_checked = writes_checked + 1;
        end
    endtask

    // The step has written just the expected bytes, if it has written each and no more in all.
    task automatic check_memory(input integer step, bytes_written);
        integer i, expected;
        begin
            expected = 0;
            for (i = 0; i < steps[step][31:0]; i = i + 1)
                check_write(step, steps[step][63:32] + i, expected);
            if (bytes_written !== expected)
                $fatal(1, "step %0d, instruction %0d: %0d bytes are written, expected %0d", step,
                       steps[step][95:64], bytes_written, expected);
            steps_checked = steps_checked + 1;
        end
    endtask

    task check_final_byte(input integer space, address, input [7:0] expected);
        if (expected !== 8'hxx) begin
            if (testbench.memory.byte_at(space, address) !== expected)
                $fatal(1, "at the end byte %0d of space %0d is %h, expected %h", address, space,
                       testbench.memory.byte_at(space, address), expected);
            bytes_checked = bytes_checked + 1;
        end
    endtask

    task check_end;
        integer i;
        begin
            if (steps_checked != KILN_STEP_COUNT || writes_checked != KILN_WRITE_COUNT)
                $fatal(1, "the run has ended after %0d of %0d steps and %0d of %0d writes",
                       steps_checked, KILN_STEP_COUNT, writes_checked, KILN_WRITE_COUNT);
            for (i = 0; i < KILN_DRAM_BYTES; i = i + 1) check_final_byte(DRAM, i, expected_dram[i]);
            for (i = 0; i < KILN_STATE_BYTES; i = i + 1)
                check_final_byte(STATE, i, expected_state[i]);
            if (bytes_checked == 0) $fatal(1, "no output is expected");
        end
    endtask
endmodule
