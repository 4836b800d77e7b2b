/* Decides which of a series of calls fail. */
#ifndef TX_STRESS_FAULT_H
#define TX_STRESS_FAULT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    atomic_long calls;
    long at;         /* the first to fail, counted from 1; 0: none */
    bool is_lasting; /* all later ones fail too */
    const char *_Atomic struck;
} fault;

/* Relaxed, so that counting orders no threads and hides no race. */
static inline long tally(atomic_long *counter, long change)
{
    return atomic_fetch_add_explicit(counter, change, memory_order_relaxed) + change;
}

static inline bool fault_strikes(fault *f, const char *call)
{
    long number = tally(&f->calls, 1);
    if (number == f->at)
        f->struck = call;
    return f->at && (f->is_lasting ? number >= f->at : number == f->at);
}

#endif
