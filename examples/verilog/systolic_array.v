// A weight-stationary array of ROWS x COLS cells, with K down it and N across it.
//
// Weights enter at the top, a row each cycle and the last row first. Then a vector of operands
// enters at the left each cycle. Row r delays its operand by r cycles, so that it meets the sum
// that comes down. Sums leave at the bottom, each column a cycle after the one to its left.
//
// The array is busy while any cell loads or multiplies. Nothing in it counts cycles.
module systolic_array #(
    parameter ROWS = 4,
    parameter COLS = 4
) (
    input clock,
    input reset,
    input load,
    input [9*COLS-1:0] weights,
    input valid,
    input [9*ROWS-1:0] operands,
    output [COLS-1:0] sums_valid,
    output [32*COLS-1:0] sums,
    output busy
);
    // What enters cell (r, c) from above, and from the left.
    wire [8:0] weight[0:ROWS][0:COLS-1];
    wire [31:0] sum[0:ROWS][0:COLS-1];
    wire [8:0] operand[0:ROWS-1][0:COLS];
    wire is_valid[0:ROWS-1][0:COLS];
    wire [ROWS*COLS-1:0] working;

    assign busy = |working;

    genvar r, c;
    generate
        for (c = 0; c < COLS; c = c + 1) begin : edges
            assign weight[0][c] = weights[9*c+:9];
            assign sum[0][c] = 0;
            assign sums[32*c+:32] = sum[ROWS][c];
            assign sums_valid[c] = is_valid[ROWS-1][c+1];
        end

        for (r = 0; r < ROWS; r = r + 1) begin : rows
            wire [9:0] entering = {valid, operands[9*r+:9]};
            if (r == 0) begin : direct
                assign {is_valid[r][0], operand[r][0]} = entering;
            end else begin : delayed
                reg [10*r-1:0] stages;
                always @(posedge clock) stages <= reset ? 0 : stages << 10 | entering;
                assign {is_valid[r][0], operand[r][0]} = stages[10*r-1-:10];
            end

            for (c = 0; c < COLS; c = c + 1) begin : columns
                systolic_cell pe (
                    .clock(clock),
                    .reset(reset),
                    .load(load),
                    .weight_in(weight[r][c]),
                    .valid_in(is_valid[r][c]),
                    .operand_in(operand[r][c]),
                    .sum_in(sum[r][c]),
                    .weight(weight[r+1][c]),
                    .valid_out(is_valid[r][c+1]),
                    .operand_out(operand[r][c+1]),
                    .sum_out(sum[r+1][c]),
                    .working(working[r*COLS+c])
                );
            end
        end
    endgenerate
endmodule
