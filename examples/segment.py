"""Segment customers, then find the one who fits no segment."""

import numpy as np

import orefold as of

random = np.random.default_rng(0)
regular = random.random(10_000) < 0.3
customers = {
    "visits": random.poisson(np.where(regular, 40, 4)),
    "basket": random.normal(np.where(regular, 20, 90), 8),
}
customers["basket"][1234] = 400

model = of.KMeans(2, standardize=True, random_state=0).fit(customers)
for size, (visits, basket) in zip(model.cluster_sizes_, model.cluster_centers_, strict=True):
    print(f"{size} customers come {visits:.0f} times and spend {basket:.0f}")
print("The least typical is number", model.score_samples(customers).argmin())
