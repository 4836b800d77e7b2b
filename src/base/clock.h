#include "base/os/os.h"
