/* How large the maps of a change are, and the settings that follow from that. */
#pragma once

#include "dataplane/internal.h"

uint32_t sizing_table_entries(uint32_t max_flows);
uint32_t sizing_home_buckets(const struct mapping *table);
uint32_t sizing_hash_tables(uint32_t needed);
/* Asks for new maps in the change under way, where those in use will not do. */
void sizing_choose_maps(struct dataplane *dataplane);
struct settings sizing_settings(const struct dataplane *dataplane, bool empties_other);
