/* Programs, built from source or taken from the disk cache, and their kernels. */
#ifndef TX_OPENCL_PROGRAM_H
#define TX_OPENCL_PROGRAM_H

#include "opencl/cache.h"
#include "opencl/context.h"

/* If `hidden_ptx` is not NULL, the source hides sm_90a instructions in PTX comments that start with that
 * marker. `was_cached` tells whether the source was left uncompiled. A failure quotes the compiler. */
tx_status tx_cl_program_create(const tx_cl_context *context, const tx_cache *cache, const char *source,
                               const char *hidden_ptx, cl_program *out, bool *was_cached, tx_error *err);

/* The steps of that, without the rewriting of sources. A binary comes from malloc, and a zero byte follows
 * it. */
uint64_t tx_cl_program_key(const tx_cl_context *context, const char *source, const char *hidden_ptx);
bool tx_cl_program_recall(const tx_cl_context *context, const tx_cache *cache, uint64_t key, cl_program *out);
tx_status tx_cl_program_make_binary(const tx_cl_context *context, const char *source, const char *hidden_ptx,
                                    char **binary, size_t *size, tx_error *err);
bool tx_cl_program_load(const tx_cl_context *context, const void *binary, size_t size, cl_program *out);

/* NULL if the driver gives none. */
char *tx_cl_program_binary(const tx_cl_context *context, cl_program program, size_t *size);

/* Kernels made from the program stay usable. */
void tx_cl_program_release(const tx_cl_context *context, cl_program program);

/* Fails if the kernel cannot run in groups of `*group_size`, and then lowers that to what it allows. */
tx_status tx_cl_kernel_create(const tx_cl_context *context, cl_program program, const char *name,
                              size_t *group_size, cl_kernel *out, tx_error *err);

/* The bytes of registers that a kernel spills, where the driver tells; else 0. */
uint64_t tx_cl_kernel_spills(const tx_cl_context *context, cl_kernel kernel);
void tx_cl_kernel_release(const tx_cl_context *context, cl_kernel kernel);
tx_status tx_cl_kernel_set(const tx_cl_context *context, cl_kernel kernel, uint32_t index, const void *value,
                           size_t size, tx_error *err);

#endif
