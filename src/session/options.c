/* Reading the caller's option structs. */
#include "session/options.h"

#include "base/os/os.h"

#include <string.h>

enum { MAX_OPTIONS_BYTES = 4096 };

tx_status tx_options_read(void *out, size_t size, const void *given, tx_error *err)
{
    memset(out, 0, size);
    if (!given)
        return TX_OK;
    uint32_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > MAX_OPTIONS_BYTES || given_size % sizeof given_size)
        return tx_fail(err, TX_MISUSE, "options.size is %u: set it to the size of the struct", given_size);
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i])
            return tx_fail(err, TX_MISUSE,
                           "the options set a field that texelrt " TX_VERSION " does not have");
    memcpy(out, given, given_size < size ? given_size : size);
    return TX_OK;
}

tx_status tx_options_check_modes(tx_precision precision, tx_storage storage, tx_error *err)
{
    if ((unsigned)precision > TX_PRECISION_F16)
        return tx_fail(err, TX_MISUSE, "precision %d is unknown", (int)precision);
    if ((unsigned)storage > TX_STORAGE_IMAGE)
        return tx_fail(err, TX_MISUSE, "storage %d is unknown", (int)storage);
    return TX_OK;
}

tx_status tx_default_precision(tx_precision *precision, tx_error *err)
{
    if (!precision)
        return tx_fail(err, TX_MISUSE, "tx_default_precision: `precision` is NULL");
    const char *word = tx_os_variable("TEXELRT_PRECISION");
    *precision = word && strcmp(word, "f16") == 0 ? TX_PRECISION_F16 : TX_PRECISION_F32;
    if (*precision == TX_PRECISION_F32 && word && strcmp(word, "f32") != 0)
        return tx_fail(err, TX_MISUSE, "TEXELRT_PRECISION is '%.40s', but must be f32 or f16", word);
    return TX_OK;
}

tx_status tx_options_choose_start(tx_start given, tx_start *out, tx_error *err)
{
    *out = given;
    if (given != TX_START_DEFAULT)
        return (unsigned)given <= TX_START_FULL ? TX_OK
                                                : tx_fail(err, TX_MISUSE, "start %d is unknown", (int)given);
    const char *word = tx_os_variable("TEXELRT_START");
    *out = word && strcmp(word, "full") == 0 ? TX_START_FULL : TX_START_QUICK;
    if (*out == TX_START_QUICK && word && strcmp(word, "quick") != 0)
        return tx_fail(err, TX_MISUSE, "TEXELRT_START is '%.40s', but must be quick or full", word);
    return TX_OK;
}
