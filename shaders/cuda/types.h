// GLSL's arrays, vectors and matrices, with their operators.

#define FOR_EACH_COMPONENT(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

using uint = unsigned;

// Unlike C's, GLSL's arrays are values.
template <class T, int N> struct Array {
    T items[N];
    T &operator[](uint i) {
        return items[i];
    }
    const T &operator[](uint i) const {
        return items[i];
    }
};

template <class T> auto array_of(auto... items) {
    return Array<T, sizeof...(items)>{T(items)...};
}

template <class T, int N> struct Components;
template <class T> struct alignas(2 * sizeof(T)) Components<T, 2> {
    T x, y;
};
template <class T> struct Components<T, 3> {
    T x, y, z;
};
template <class T> struct alignas(4 * sizeof(T)) Components<T, 4> {
    T x, y, z, w;
};

// The components of a vector or a scalar. A scalar has the same value in every place.
template <class T> constexpr int LENGTH = 1;
template <class T, int N> struct Vector;
template <class T, int N> constexpr int LENGTH<Vector<T, N>> = N;

template <class T> auto component(T value, int i) {
    if constexpr (LENGTH<T> == 1)
        return value;
    else
        return value[i];
}

template <class T, int N> struct Vector : Components<T, N> {
    Vector() = default;

    template <class... Parts> explicit Vector(Parts... parts) {
        if constexpr (sizeof...(parts) == 1) {
            FOR_EACH_COMPONENT (i, N)
                (*this)[i] = T(component(parts..., i));
        } else {
            static_assert((LENGTH<Parts> + ...) == N);
            int start = 0;
            ((fill(start, parts), start += LENGTH<Parts>), ...);
        }
    }

    template <class Part> void fill(int start, Part part) {
        FOR_EACH_COMPONENT (i, LENGTH<Part>)
            (*this)[start + i] = T(component(part, i));
    }

    T &operator[](uint i) {
        return (&this->x)[i];
    }
    T operator[](uint i) const {
        return (&this->x)[i];
    }

    // The result is const, so that no write to it is lost in silence.
    template <int... places> const auto swizzle() const {
        return Vector<T, sizeof...(places)>((*this)[places]...);
    }
    template <int... places> void assign(Vector<T, sizeof...(places)> value) {
        int i = 0;
        (((*this)[places] = value[i++]), ...);
    }

    bool operator==(Vector other) const {
        bool same = true;
        FOR_EACH_COMPONENT (i, N)
            same &= (*this)[i] == other[i];
        return same;
    }
};

#define VECTORS(name, T)          \
    using name##2 = Vector<T, 2>; \
    using name##3 = Vector<T, 3>; \
    using name##4 = Vector<T, 4>
VECTORS(bvec, bool);
VECTORS(ivec, int);
VECTORS(uvec, uint);
VECTORS(vec, float);

struct mat4 : Array<vec4, 4> {
    mat4() = default;
    explicit mat4(float d)
        : Array{vec4(d, 0, 0, 0), vec4(0, d, 0, 0), vec4(0, 0, d, 0), vec4(0, 0, 0, d)} {
    }
};

template <class... Ts>
concept HasVector = ((LENGTH<Ts> > 1) || ...);

// Applies a function of scalars to each component.
template <class... Ts> auto each(auto function, Ts... arguments) {
    if constexpr (HasVector<Ts...>) {
        constexpr int N = (0 | ... | (LENGTH<Ts> > 1 ? LENGTH<Ts> : 0));
        Vector<decltype(function(component(arguments, 0)...)), N> result;
        FOR_EACH_COMPONENT (i, N)
            result[i] = function(component(arguments, i)...);
        return result;
    } else {
        return function(arguments...);
    }
}

#define UNARY(op)                                    \
    template <HasVector A> A operator op(A a) {      \
        return each([](auto x) { return op x; }, a); \
    }
UNARY(-);
UNARY(~);

#define BINARY(op)                                                \
    template <class A, class B>                                   \
        requires HasVector<A, B>                                  \
    auto operator op(A a, B b) {                                  \
        return each([](auto x, auto y) { return x op y; }, a, b); \
    }                                                             \
    template <HasVector A> A &operator op## = (A & a, auto b) {   \
        return a = A(a op b);                                     \
    }
BINARY(+);
BINARY(-);
BINARY(*);
BINARY(/);
BINARY(%);
BINARY(&);
BINARY(|);
BINARY(^);
BINARY(<<);
BINARY(>>);
