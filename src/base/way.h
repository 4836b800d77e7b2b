/* The two ways of doing work that has a choice of algorithms. */
#ifndef TX_BASE_WAY_H
#define TX_BASE_WAY_H

/* The special way is Winograd's algorithm, or a region. The plain one is what it is checked against. */
typedef enum { TX_WAY_PLAIN, TX_WAY_SPECIAL, TX_WAYS } tx_way;

#endif
