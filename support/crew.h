/* Threads for one piece of work, which takes its share from a queue of its own. */
#ifndef KILN_SUPPORT_CREW_H
#define KILN_SUPPORT_CREW_H

/* Calls `work` on up to so many threads, with stacks that suffice for the compiler, and waits for
 * them. The caller's is one, so the work is done even if no other can start. */
void crew_work(int threads, void *(*work)(void *context), void *context);

#endif
