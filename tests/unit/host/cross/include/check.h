/* A cross compiler lacks Check. The cases use none of it, but testing.h names this type. */
typedef struct TCase TCase;
