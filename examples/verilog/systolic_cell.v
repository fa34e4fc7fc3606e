// One cell of a weight-stationary array. While `load` holds, weights shift down its column. After
// that it multiplies each operand from its left by the weight that it holds, and adds the sum from
// above. A cycle later the operand is with the cell to its right, and the sum with the one below.
// Operands have 9 bits, which hold both i8 and u8.
module systolic_cell (
    input clock,
    input reset,
    input load,
    input signed [8:0] weight_in,
    input valid_in,
    input signed [8:0] operand_in,
    input signed [31:0] sum_in,
    output reg signed [8:0] weight,
    output reg valid_out,
    output reg signed [8:0] operand_out,
    output reg signed [31:0] sum_out,
    output working
);
    assign working = load || valid_in;

    always @(posedge clock) begin
        valid_out <= valid_in && !reset;
        if (load) weight <= weight_in;
        if (valid_in) begin
            operand_out <= operand_in;
            sum_out <= sum_in + operand_in * weight;
        end
    end
endmodule
