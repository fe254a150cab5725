// The greatest gaps between pairs of elements. pairs.h describes them.

struct Maxima {
    uvec4 worst; // the greater gap wins, and then the earlier position
    uvec2 ulps;
};

Maxima join_maxima(Maxima a, Maxima b) {
    return Maxima(pick(is_below(a.worst, b.worst), b.worst, a.worst),
                  pick(is_below(a.ulps, b.ulps), b.ulps, a.ulps));
}

Maxima read_maxima(uint word) {
    Record record = Record(word, 1);
    return Maxima(uvec4(read_pair(record, 0), read_pair(record, 2)), read_pair(record, 4));
}

void write_maxima(uint word, Maxima maxima) {
    Record record = Record(word, 1);
    write_pair(record, 0, maxima.worst.xy);
    write_pair(record, 2, maxima.worst.zw);
    write_pair(record, 4, maxima.ulps);
}
