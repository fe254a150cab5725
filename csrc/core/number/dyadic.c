#include "core/number/dyadic.h"

void dyadic_trim(Dyadic *x) {
    while (x->length > 0 && x->limbs[x->length - 1] == 0)
        x->length--;
    int zeros = 0;
    while (zeros < x->length && x->limbs[zeros] == 0)
        zeros++;
    x->length -= zeros;
    x->scale = x->length > 0 ? x->scale + zeros : 0;
    x->negative &= x->length > 0;
    for (int i = 0; zeros > 0 && i < x->length; i++)
        x->limbs[i] = x->limbs[i + zeros];
}

void dyadic_set(Dyadic *x, Term term) {
    unsigned __int128 shifted = (unsigned __int128)term.magnitude << (term.exponent & 31);
    x->negative = term.negative;
    x->scale = term.exponent >> 5;
    x->length = 3;
    for (int i = 0; i < 3; i++)
        x->limbs[i] = (uint32_t)(shifted >> (32 * i));
    dyadic_trim(x);
}

void dyadic_multiply(Dyadic *product, const Dyadic *a, const Dyadic *b) {
    product->negative = a->negative != b->negative;
    product->scale = a->scale + b->scale;
    product->length = a->length > 0 ? a->length + b->length : 0;
    for (int i = 0; i < a->length; i++) {
        uint64_t carry = 0;
        for (int j = 0; j < b->length; j++) {
            carry += (uint64_t)a->limbs[i] * b->limbs[j] + (i > 0 ? product->limbs[i + j] : 0);
            product->limbs[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
        product->limbs[i + b->length] = (uint32_t)carry;
    }
    dyadic_trim(product);
}

int dyadic_compare_magnitudes(const Dyadic *a, const Dyadic *b) {
    if (a->length == 0 || b->length == 0)
        return (a->length > 0) - (b->length > 0);
    int lowest = (int)smaller(a->scale, b->scale);
    for (int place = (int)larger(dyadic_top(a), dyadic_top(b)) - 1; place >= lowest; place--)
        if (dyadic_limb(a, place) != dyadic_limb(b, place))
            return dyadic_limb(a, place) > dyadic_limb(b, place) ? 1 : -1;
    return 0;
}

void dyadic_subtract(Dyadic *difference, const Dyadic *a, const Dyadic *b) {
    bool a_leads = dyadic_compare_magnitudes(a, b) >= 0;
    const Dyadic *big = a_leads ? a : b;
    const Dyadic *small = a_leads ? b : a;
    int64_t direction = a->negative == b->negative ? -1 : 1;
    difference->negative = a_leads ? a->negative : !b->negative;
    difference->scale = (int)smaller(a->scale, b->scale);
    difference->length = dyadic_top(big) + 1 - difference->scale;
    int64_t carry = 0;
    for (int i = 0; i < difference->length; i++) {
        int place = difference->scale + i;
        carry += dyadic_limb(big, place) + direction * dyadic_limb(small, place);
        difference->limbs[i] = (uint32_t)carry;
        carry >>= 32;
    }
    dyadic_trim(difference);
}
