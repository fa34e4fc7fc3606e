// The numbers of the systolic instruction set that the testbench knows, from docs/isa-systolic.md
// and docs/program-file.md.
localparam HALT = 'h001, JUMP = 'h002, BRANCH_LT = 'h003, BRANCH_NE = 'h004;
localparam SET = 'h008, ADD = 'h009, SUB = 'h00a, MIN = 'h00b, MAX = 'h00c, MADD = 'h00d;
localparam SIGNAL = 'h010, WAIT = 'h011, FENCE = 'h012, BARRIER = 'h014;
localparam DMA_LOAD = 'h020, DMA_LOAD_PAD = 'h021, DMA_STORE = 'h028, MAT_MUL = 'h030;
localparam VEC_DOT = 'h040, VEC_COPY = 'h200, VEC_CAST = 'h201;

localparam SEQUENCER = 0, LOAD_UNIT = 1, STORE_UNIT = 2, MATRIX_UNIT = 3, VECTOR_UNIT = 4;
localparam IMMEDIATE = 0, DRAM = 1, CONST = 2, STATE = 3, SPAD = 4, ACC = 5, REGISTER = 'h10;
localparam U8 = 2, I8 = 3, I32 = 6;

localparam REGISTER_COUNT = 256, SEMAPHORE_COUNT = 256, MAX_RANK = 16, MAX_OPERANDS = 6;

// The operands of a transfer or a map, and of a product.
localparam RESULT = 0, SOURCE = 1, SHAPE = 2, LOW = 3, HIGH = 4, FILL = 5;
localparam A = 1, B = 2, PRODUCT_SHAPE = 3, ACCUMULATE = 4;
// The roles of a product's dimensions.
localparam ROLE_BATCH = 0, ROLE_M = 1, ROLE_N = 2, ROLE_K = 3;
