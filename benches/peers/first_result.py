"""The least that a program can do with a kernel in Quadrants."""

import quadrants as qd

qd.init(arch=qd.cpu)
a = qd.field(qd.f32, shape=16)


@qd.kernel
def count() -> None:
    for i in a:
        a[i] += 1.0


count()
print(a[0], flush=True)
