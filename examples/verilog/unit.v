// A unit and its queue. Units run side by side, and meet only at semaphores. Transfers and vector
// instructions are modelled by their effect, and take a cycle. `mat.mul` goes to the array.
module unit #(
    parameter QUEUE = 1
) (
    input clock,
    output idle
);
    `include "vectors.vh"
    `include "isa.vh"

    localparam DEPTH = KILN_TARGET_CORES_QUEUE;

    decoder now ();

    integer instructions[0:DEPTH-1];
    reg [64*REGISTER_COUNT-1:0] registers[0:DEPTH-1];
    integer pushed = 0, started = 0, finished = 0;
    integer step, bytes_written;  // of the instruction that is under way

    assign idle = finished == pushed;

    task push(input integer instruction, input [64*REGISTER_COUNT-1:0] current);
        begin
            while (pushed - started == DEPTH) @(negedge clock);
            instructions[pushed%DEPTH] = instruction;
            registers[pushed%DEPTH] = current;
            pushed = pushed + 1;
        end
    endtask

    // Offsets are in elements.
    function signed [31:0] read(input integer tensor, input signed [63:0] offset);
        if (now.space[tensor] == IMMEDIATE)
            read = now.dtype[tensor] == I8 ? now.value[tensor] << 56 >>> 56 : now.value[tensor];
        else
            read = testbench.memory.read(now.space[tensor], now.dtype[tensor],
                                         address_of(tensor, offset));
    endfunction

    task write(input signed [63:0] offset, input [31:0] value);
        testbench.memory.write(now.space[RESULT], now.dtype[RESULT], address_of(RESULT, offset),
                               value, step, bytes_written);
    endtask

    function signed [63:0] address_of(input integer tensor, input signed [63:0] offset);
        address_of = now.value[tensor] + offset * testbench.memory.size_of(now.dtype[tensor]);
    endfunction

    task copy_point(input integer point);
        reg signed [63:0] to, from, index;
        reg is_padding;
        integer d;
        begin
            {to, from, is_padding} = 0;
            for (d = now.rank - 1; d >= 0; d = d - 1) begin
                index = point % now.item(SHAPE, d);
                point = point / now.item(SHAPE, d);
                to = to + index * now.item(RESULT, d);
                from = from + index * now.item(SOURCE, d);
                if (now.opcode == DMA_LOAD_PAD)
                    if (index < now.item(LOW, d) || index >= now.item(HIGH, d)) is_padding = 1;
            end
            write(to, read(is_padding ? FILL : SOURCE, from));
        end
    endtask

    task copy;
        integer points, d, i;
        begin
            points = 1;
            for (d = 0; d < now.rank; d = d + 1) points = points * now.item(SHAPE, d);
            for (i = 0; i < points; i = i + 1) copy_point(i);
        end
    endtask

    // The dimensions of a product that have one role count as a single one, in row-major order.
    integer roles[0:MAX_RANK-1], sizes[ROLE_BATCH:ROLE_K];

    function signed [63:0] offset_of(input integer tensor, role, index);
        integer d;
        begin
            offset_of = 0;
            for (d = now.rank - 1; d >= 0; d = d - 1)
                if (roles[d] == role) begin
                    offset_of = offset_of +
                                index % now.item(PRODUCT_SHAPE, d) * now.item(tensor, d);
                    index = index / now.item(PRODUCT_SHAPE, d);
                end
        end
    endfunction

    function signed [63:0] place_of_sum(input integer batch, m, n);
        place_of_sum = offset_of(RESULT, ROLE_BATCH, batch) + offset_of(RESULT, ROLE_M, m) +
                       offset_of(RESULT, ROLE_N, n);
    endfunction

    function signed [31:0] read_a(input integer batch, m, k);
        read_a = read(A, offset_of(A, ROLE_BATCH, batch) + offset_of(A, ROLE_M, m) +
                         offset_of(A, ROLE_K, k));
    endfunction

    function signed [31:0] read_b(input integer batch, k, n);
        read_b = read(B, offset_of(B, ROLE_BATCH, batch) + offset_of(B, ROLE_K, k) +
                         offset_of(B, ROLE_N, n));
    endfunction

    task accumulate(input integer batch, m, n, input [31:0] sum);
        reg signed [63:0] place;
        begin
            place = place_of_sum(batch, m, n);
            write(place, read(RESULT, place) + sum);
        end
    endtask

    task start_product;
        integer d, batch, m, n;
        begin
            for (d = ROLE_BATCH; d <= ROLE_K; d = d + 1) sizes[d] = 1;
            for (d = 0; d < now.rank; d = d + 1) begin
                roles[d] = now.item(RESULT, d) == 0 ? ROLE_K :
                           now.item(B, d) == 0 ? ROLE_M : now.item(A, d) == 0 ? ROLE_N : ROLE_BATCH;
                sizes[roles[d]] = sizes[roles[d]] * now.item(PRODUCT_SHAPE, d);
            end
            if (now.value[ACCUMULATE] == 0)
                for (batch = 0; batch < sizes[ROLE_BATCH]; batch = batch + 1)
                    for (m = 0; m < sizes[ROLE_M]; m = m + 1)
                        for (n = 0; n < sizes[ROLE_N]; n = n + 1)
                            write(place_of_sum(batch, m, n), 0);
        end
    endtask

    task dot;
        integer batch, m, n, k, sum;
        for (batch = 0; batch < sizes[ROLE_BATCH]; batch = batch + 1)
            for (m = 0; m < sizes[ROLE_M]; m = m + 1)
                for (n = 0; n < sizes[ROLE_N]; n = n + 1) begin
                    sum = 0;
                    for (k = 0; k < sizes[ROLE_K]; k = k + 1)
                        sum = sum + read_a(batch, m, k) * read_b(batch, k, n);
                    accumulate(batch, m, n, sum);
                end
    endtask

    task carry_out;
        case (now.opcode)
            SIGNAL:
            testbench.semaphores[now.value[1]] = testbench.semaphores[now.value[1]] + now.value[2];
            WAIT: begin
                while (testbench.semaphores[now.value[1]] < now.value[2]) @(negedge clock);
                testbench.semaphores[now.value[1]] = testbench.semaphores[now.value[1]] -
                                                     now.value[2];
            end
            MAT_MUL, VEC_DOT: begin
                start_product;
                if (now.opcode == MAT_MUL) testbench.feeder.multiply;
                else dot;
            end
            default: copy;
        endcase
    endtask

    always @(negedge clock)
        if (started < pushed) begin
            now.decode(instructions[started%DEPTH], registers[started%DEPTH]);
            started = started + 1;
            testbench.scoreboard.find_step(QUEUE, now.instruction, step);
            bytes_written = 0;
            carry_out;
            testbench.scoreboard.check_memory(step, bytes_written);
            finished = finished + 1;
        end
endmodule
