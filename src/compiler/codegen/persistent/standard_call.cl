/* Stages as plain calls. */
#define DECLARE_STAGE(name)
#define CALL_STAGE(name, words, gate, tile, scratch) name(words, gate, tile, scratch)
