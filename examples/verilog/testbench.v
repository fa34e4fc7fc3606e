// Runs an exported program on the array, and compares every write with the vectors. Compile it with
// the directory of the vectors on the include path, and run it there.
//
//     +busy=N     Fails unless the array is busy for N cycles
//     +dram=FILE  Writes what DRAM holds at the end
module testbench;
    `include "vectors.vh"
    `include "isa.vh"

    parameter ROWS = KILN_TARGET_MATRIX_ROWS;
    parameter COLS = KILN_TARGET_MATRIX_COLS;
    localparam PATIENCE = 100;

    reg clock = 0, reset = 1;
    always #5 clock = !clock;

    wire load_weights, valid, busy, halted;
    wire [9*COLS-1:0] weights;
    wire [9*ROWS-1:0] operands;
    wire [COLS-1:0] sums_valid;
    wire [32*COLS-1:0] sums;
    wire [LOAD_UNIT:VECTOR_UNIT] idle;
    wire units_are_idle = &idle;
    reg signed [63:0] semaphores[0:SEMAPHORE_COUNT-1];

    systolic_array #(ROWS, COLS) array (
        clock, reset, load_weights, weights, valid, operands, sums_valid, sums, busy
    );
    feeder #(ROWS, COLS) feeder (
        clock, load_weights, weights, valid, operands, sums_valid, sums, busy
    );
    sequencer sequencer (clock, reset, halted);
    unit #(LOAD_UNIT) load (clock, idle[LOAD_UNIT]);
    unit #(STORE_UNIT) store (clock, idle[STORE_UNIT]);
    unit #(MATRIX_UNIT) matrix (clock, idle[MATRIX_UNIT]);
    unit #(VECTOR_UNIT) vector (clock, idle[VECTOR_UNIT]);
    memories memory ();
    scoreboard scoreboard ();

    integer busy_cycles = 0;
    always @(posedge clock) if (!reset) busy_cycles <= busy_cycles + busy;

    integer stalled_cycles = 0, steps_seen = 0;
    always @(posedge clock) begin
        stalled_cycles <= busy || scoreboard.steps_checked != steps_seen ? 0 : stalled_cycles + 1;
        steps_seen <= scoreboard.steps_checked;
        if (stalled_cycles > PATIENCE) $fatal(1, "deadlock after %0d steps", steps_seen);
    end

    task check_vectors;
        begin
            if (KILN_VERSION != 1) $fatal(1, "the vectors have version %0d", KILN_VERSION);
            if (KILN_WRITES != "all" || !KILN_ALL_KERNELS)
                $fatal(1, "the vectors lack writes; export them without --writes and --kernel");
            if (KILN_CORE_COUNT != 1 || KILN_TARGET_MATRIX_COUNT != 1)
                $fatal(1, "several cores or arrays are not implemented");
            if (KILN_TARGET_MATRIX_DATAFLOW != "ws" || KILN_TARGET_MATRIX_PRELOAD != "serial")
                $fatal(1, "only the dataflow ws with serial preload is implemented");
        end
    endtask

    task report;
        reg [8*4096-1:0] path;
        integer expected;
        begin
            if ($value$plusargs("dram=%s", path)) $writememh(path, memory.dram);
            $display("%0d steps, %0d writes and %0d bytes of output match",
                     scoreboard.steps_checked, scoreboard.writes_checked, scoreboard.bytes_checked);
            $display("the %0d x %0d array was busy for %0d cycles", ROWS, COLS, busy_cycles);
            if ($value$plusargs("busy=%d", expected) && busy_cycles !== expected)
                $fatal(1, "expected %0d busy cycles", expected);
            $display("PASS");
        end
    endtask

    initial begin : run
        integer i;
        check_vectors;
        for (i = 0; i < SEMAPHORE_COUNT; i = i + 1) semaphores[i] = 0;
        @(posedge clock) reset <= 0;
        wait (halted);
        scoreboard.check_end;
        report;
        $finish;
    end
endmodule
