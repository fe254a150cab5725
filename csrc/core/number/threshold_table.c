#include "core/number/threshold_table.h"

void build_threshold_table(ThresholdTable *table, IntervalAt *interval_at, const void *context,
                           int64_t least, int64_t greatest) {
    int first = interval_at(context, least), last = interval_at(context, greatest);
    for (int interval = 0; interval < TOP_INTERVAL; interval++)
        table->thresholds[interval] = interval < first  ? least
                                      : interval < last ? greatest
                                                        : greatest + 1;
    // Each probe also lowers the bounds of the later thresholds, which shortens their searches.
    int64_t below = least;
    for (int interval = first; interval < last; interval++) {
        while (table->thresholds[interval] - below > 1) {
            int64_t key = below + (table->thresholds[interval] - below) / 2;
            int reached = interval_at(context, key);
            for (int passed = interval; passed < reached; passed++)
                table->thresholds[passed] = key;
            below = reached <= interval ? key : below;
        }
    }
}
