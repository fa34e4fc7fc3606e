// Takes the matrix unit's product through the array, a tile of b at a time. It loads the tile,
// streams the rows of a past it, and adds the sums that come out to the accumulator. The next tile
// follows as soon as the array is no longer busy. A ragged tile is filled with zeros.
module feeder #(
    parameter ROWS = 4,
    parameter COLS = 4
) (
    input clock,
    output reg load,
    output reg [9*COLS-1:0] weights,
    output reg valid,
    output reg [9*ROWS-1:0] operands,
    input [COLS-1:0] sums_valid,
    input [32*COLS-1:0] sums,
    input busy
);
    `include "isa.vh"

    localparam PATIENCE = 4 * (ROWS + COLS);

    integer size_m, size_n, size_k;
    integer batch, first_k, first_n;  // of the tile
    integer sums_taken[0:COLS-1];

    initial {load, valid} = 0;

    task next_cycle;
        integer c;
        begin
            @(negedge clock);
            for (c = 0; c < COLS && first_n + c < size_n; c = c + 1)
                if (sums_valid[c]) begin
                    testbench.matrix.accumulate(batch, sums_taken[c], first_n + c, sums[32*c+:32]);
                    sums_taken[c] = sums_taken[c] + 1;
                end
        end
    endtask

    task preload;
        integer k, c;
        begin
            load = 1;
            for (k = first_k + ROWS - 1; k >= first_k; k = k - 1) begin
                weights = 0;
                for (c = 0; c < COLS && first_n + c < size_n && k < size_k; c = c + 1)
                    weights[9*c+:9] = testbench.matrix.read_b(batch, k, first_n + c);
                next_cycle;
            end
            load = 0;
        end
    endtask

    task stream;
        integer m, r, c;
        begin
            for (c = 0; c < COLS; c = c + 1) sums_taken[c] = 0;
            valid = 1;
            for (m = 0; m < size_m; m = m + 1) begin
                operands = 0;
                for (r = 0; r < ROWS && first_k + r < size_k; r = r + 1)
                    operands[9*r+:9] = testbench.matrix.read_a(batch, m, first_k + r);
                next_cycle;
            end
            valid = 0;
        end
    endtask

    // The delay lets `busy` settle within the cycle.
    task drain;
        integer waited;
        begin
            #1;
            for (waited = 0; busy; waited = waited + 1) begin
                if (waited == PATIENCE) $fatal(1, "the array does not drain");
                next_cycle;
            end
        end
    endtask

    task multiply;
        begin
            if (testbench.matrix.now.dtype[A] == I32)
                $fatal(1, "instruction %0d: a product of i32 is not implemented",
                       testbench.matrix.now.instruction);
            size_m = testbench.matrix.sizes[ROLE_M];
            size_n = testbench.matrix.sizes[ROLE_N];
            size_k = testbench.matrix.sizes[ROLE_K];
            for (batch = 0; batch < testbench.matrix.sizes[ROLE_BATCH]; batch = batch + 1)
                for (first_n = 0; first_n < size_n; first_n = first_n + COLS)
                    for (first_k = 0; first_k < size_k; first_k = first_k + ROWS) begin
                        preload;
                        stream;
                        drain;
                    end
        end
    endtask
endmodule
