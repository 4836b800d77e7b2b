/* Chooses the nodes that the provider runs, and groups them into as few subgraphs as it can. */
#ifndef PROVIDER_PARTITION_H
#define PROVIDER_PARTITION_H

#include "provider.h"
#include "reader.h"

void partition_claim(reader *r, const provider *p, const OrtGraph *graph, OrtEpGraphSupportInfo *support);

#endif
