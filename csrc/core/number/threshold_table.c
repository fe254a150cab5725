#include "core/number/threshold_table.h"

void build_staircase(Staircase *stairs, StairAt *stair_at, const void *context, int64_t least,
                     int64_t greatest) {
    int first = stair_at(context, least), last = stair_at(context, greatest);
    for (int stair = 0; stair < TOP_STAIR; stair++)
        stairs->rises[stair] = stair < first ? least : stair < last ? greatest : greatest + 1;
    // Each probe also lowers the bounds of the later rises, which shortens their searches.
    int64_t below = least;
    for (int stair = first; stair < last; stair++) {
        while (stairs->rises[stair] - below > 1) {
            int64_t key = below + (stairs->rises[stair] - below) / 2;
            int reached = stair_at(context, key);
            for (int passed = stair; passed < reached; passed++)
                stairs->rises[passed] = key;
            below = reached <= stair ? key : below;
        }
    }
}
