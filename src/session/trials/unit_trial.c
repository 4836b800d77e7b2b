/* Checks a sub-group's matrix instruction against the host: that the driver knows it, that sub-groups are
 * neighbours in a group, that the row's maps are right, and that the smallest halves are not taken as zeros.
 */
#include "base/hash.h"
#include "compiler/codegen/print.h"
#include "session/trials/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const char tx_cl_unit_trial[];

enum { ITEMS = 128, SUBNORMAL_POWER = -18 };

static const char right[] = "right", wrong[] = "wrong";

/* Rows of a, then of b, then the results. */
typedef struct {
    const tx_mma *mma;
    size_t rows, columns, count;
    float *data;
} problem;

/* Every fifth row is subnormal. */
static float scale_of(size_t row)
{
    return row % 5 ? 1 : ldexpf(1, SUBNORMAL_POWER);
}

static float term_of(size_t row, size_t k)
{
    return (float)((int)(tx_hash_word(row, k) >> 61) - 4) * scale_of(row);
}

static bool has_right_results(const problem *p)
{
    const tx_mma *mma = p->mma;
    const float *result = p->data + (p->rows + p->columns) * mma->k;
    for (size_t row = 0; row < p->rows; row++)
        for (size_t n = 0; n < mma->n; n++) {
            size_t column = p->rows + row / mma->m * mma->n + n;
            float sum = 0;
            for (size_t k = 0; k < mma->k; k++)
                sum += 2 * term_of(row, k) * term_of(column, k);
            if (!(fabsf(*result++ - sum) <= 0.25F * scale_of(row) * scale_of(column)))
                return false;
        }
    return true;
}

/* NULL if the kernel did not run. */
static const char *judge(tx_device *device, const tx_mma *mma, tx_text *source)
{
    problem p = { mma, (size_t)ITEMS / mma->lanes * mma->m, (size_t)ITEMS / mma->lanes * mma->n, 0, NULL };
    size_t terms = (p.rows + p.columns) * mma->k;
    p.count = terms + p.rows * mma->n;
    p.data = calloc(p.count, sizeof *p.data);
    if (!p.data)
        return NULL;
    for (size_t i = 0; i < terms; i++)
        p.data[i] = term_of(i / mma->k, i % mma->k);
    const char *verdict = NULL;
    if (tx_run_trial(device, source, "unit_trial", ITEMS, p.data, p.count * sizeof *p.data) == TX_OK)
        verdict = has_right_results(&p) ? right : wrong;
    free(p.data);
    return verdict;
}

void tx_device_prove_unit(tx_device *device)
{
    const tx_target target = tx_device_target(device);
    const tx_mma *mma = tx_subgroup_mma(&target, TX_PRECISION_F16);
    if (!mma || atomic_load(&device->has_proved_unit))
        return;
    tx_text source = { 0 };
    tx_print_prelude(&source, &target, TX_PRECISION_F16);
    tx_text_add(&source, "\n#define ITEMS %d\n%s", ITEMS, tx_cl_unit_trial);
    uint64_t key = tx_hash_string(tx_hash_string(device->context.device->identity, "verdict 1"),
                                  tx_text_string(&source));
    size_t size;
    char *stored = source.failed ? NULL : tx_cache_load(&device->cache, key, &size);
    const char *verdict = stored ? stored : judge(device, mma, &source);
    if (verdict && !stored)
        tx_cache_store(&device->cache, key, verdict, strlen(verdict));
    if (verdict && strcmp(verdict, right) == 0)
        atomic_store(&device->has_proved_unit, true);
    else
        tx_device_give_up(device, TX_FEATURE_UNIT);
    free(stored);
    tx_text_release(&source);
}
