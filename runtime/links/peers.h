/* The processes among which a system's chips are spread, each having an equal run of them. */
#ifndef KILN_RUNTIME_LINKS_PEERS_H
#define KILN_RUNTIME_LINKS_PEERS_H

#include "support/base.h"

typedef struct {
    char *bytes;
    int64_t size;
} Parcel;

typedef struct Peers {
    int index, count;
    /* Every process calls this at once. It gives `sent[p]` to process p, itself included, and fills
     * in what each has for it, which the caller frees. False if that fails. */
    bool (*swap)(const struct Peers *peers, const Parcel *sent, Parcel *received);
} Peers;

#endif
