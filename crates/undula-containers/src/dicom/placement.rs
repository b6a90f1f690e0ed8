//! Where frames lie in the patient, and what their samples stand for (PS3.3 C.7.6.2, C.7.6.16 and C.11.1).

use super::{DataSet, Tag, damaged, tags};
use crate::volume::{Geometry, Rescale, Vector};
use undula::format::stop;
use undula::{Error, Result};

/// In millimetres. Positions are decimal text, often with only two places.
const NEAR: f64 = 0.01;
/// Of a direction cosine, and relative to a spacing.
const ALIKE: f64 = 1e-3;

#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub position: Option<Vector>,
    pub orientation: Option<[Vector; 2]>,
    /// From column to column, and from row to row.
    pub spacing: Option<[f64; 2]>,
    pub thickness: Option<f64>,
    pub rescale: Option<Rescale>,
}

fn dot(a: Vector, b: Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn normal([row, column]: [Vector; 2]) -> Vector {
    [0, 1, 2].map(|i| row[(i + 1) % 3] * column[(i + 2) % 3] - row[(i + 2) % 3] * column[(i + 1) % 3])
}

/// What is read of a frame, each with the functional group that may hold it.
const FACTS: [(Tag, Tag); 8] = [
    (tags::PLANE_ORIENTATION_SEQUENCE, tags::IMAGE_ORIENTATION_PATIENT),
    (tags::PLANE_POSITION_SEQUENCE, tags::IMAGE_POSITION_PATIENT),
    (tags::PIXEL_MEASURES_SEQUENCE, tags::PIXEL_SPACING),
    (tags::PIXEL_MEASURES_SEQUENCE, tags::SPACING_BETWEEN_SLICES),
    (tags::PIXEL_MEASURES_SEQUENCE, tags::SLICE_THICKNESS),
    (tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE, tags::RESCALE_SLOPE),
    (tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE, tags::DOSE_GRID_SCALING),
    (tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE, tags::RESCALE_INTERCEPT),
];
const POSITION: usize = 1;
/// One more than any of them has.
const MOST_NUMBERS: usize = 7;

/// The numbers of each of [`FACTS`] that is not blank. `holder` finds the item of a functional group.
fn facts<'a>(holder: impl Fn(Tag) -> Option<&'a DataSet>) -> [Option<Vec<f64>>; FACTS.len()] {
    FACTS.map(|(group, tag)| {
        let item = holder(group).filter(|item| item.text(tag).is_some())?;
        Some(item.numbers(tag).into_iter().take(MOST_NUMBERS).collect())
    })
}

impl Placement {
    /// Of the frames of a file. What they share is read once.
    pub fn all(data: &DataSet, frames: u32) -> impl Iterator<Item = Result<Self>> {
        let of_groups = |groups: Option<&DataSet>| facts(|group| groups?.items(group).first());
        let (top, shared) =
            (facts(|_| Some(data)), of_groups(data.items(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE).first()));
        let (groups, offsets) =
            (data.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE), data.numbers(tags::GRID_FRAME_OFFSET_VECTOR));
        (0..frames as usize).map(move |frame| {
            stop::check()?;
            let own = of_groups(groups.get(frame));
            let stated = std::array::from_fn(|at| [&own, &shared, &top].into_iter().find_map(|all| all[at].as_deref()));
            let has_place = frame == 0 || own[POSITION].is_some() || shared[POSITION].is_some();
            Self::of(stated, offsets.get(frame).map(|offset| offset - offsets[0]), has_place)
        })
    }

    /// The frames of a dose lie at an `offset` from the first. Other frames without groups have no known place.
    fn of(stated: [Option<&[f64]>; FACTS.len()], offset: Option<f64>, has_place: bool) -> Result<Self> {
        let [orientation, position, spacing, between, thickness, ..] = stated.map(Option::unwrap_or_default);
        let is_unit = |vector| (dot(vector, vector) - 1.0).abs() < 0.01;
        let orientation = match orientation.as_chunks() {
            (&[row, column], []) if [row, column, normal([row, column])].into_iter().all(is_unit) => {
                Some([row, column])
            }
            _ => None,
        };
        let position = Vector::try_from(position).ok();
        let position = match (position.zip(orientation), offset) {
            (Some((first, orientation)), Some(offset)) => {
                Some([0, 1, 2].map(|i| first[i] + normal(orientation)[i] * offset))
            }
            _ => position.filter(|_| has_place),
        };
        let [slope, scaling, intercept] = [5, 6, 7].map(|at| match stated[at] {
            Some([]) => Err(damaged(format_args!("the rescale {} is no number", FACTS[at].1))),
            numbers => Ok(numbers.map(|numbers| numbers[0])),
        });
        let (slope, intercept) = (slope?.or(scaling?), intercept?);
        let rescale = Rescale { slope: slope.unwrap_or(1.0), intercept: intercept.unwrap_or(0.0) };
        let spacing = <[f64; 2]>::try_from(spacing).ok().filter(|both| both.iter().all(|&one| one > 0.0));
        let thickness = between.iter().chain(thickness).copied();
        Ok(Self {
            position,
            orientation,
            spacing: spacing.map(|[down, across]| [across, down]),
            thickness: thickness.map(f64::abs).find(|&thickness| thickness > 0.0),
            rescale: slope.or(intercept).map(|_| rescale),
        })
    }

    /// How far it lies along the normal of the plane of `first`.
    pub fn height(&self, first: &Self) -> Option<f64> {
        Some(dot(self.position?, normal(first.orientation?)))
    }

    pub fn is_level_with(&self, other: &Self) -> bool {
        self.height(self).zip(other.height(self)).is_some_and(|(ours, theirs)| (ours - theirs).abs() < NEAR / 10.0)
    }

    /// Refuses a frame that cannot be a slice of the same volume as `first`.
    pub fn check_parallel(&self, first: &Self) -> Result<()> {
        let are_near = |a: &[f64], b: &[f64], scale: f64| a.iter().zip(b).all(|(a, b)| (a - b).abs() <= ALIKE * scale);
        let is_parallel = match (self.orientation, first.orientation) {
            (Some(ours), Some(theirs)) => are_near(ours.as_flattened(), theirs.as_flattened(), 1.0),
            (ours, theirs) => ours == theirs,
        };
        let has_spacing = match (self.spacing, first.spacing) {
            (Some(ours), Some(theirs)) => are_near(&ours, &theirs, ours[0]),
            (ours, theirs) => ours == theirs,
        };
        match (is_parallel, has_spacing) {
            (false, _) => Err(Error::refused("its orientation differs")),
            (_, false) => Err(Error::refused("its pixel spacing differs")),
            _ => Ok(()),
        }
    }
}

/// Of parallel slices in their order. `warn` hears of what makes them no regular grid.
pub(super) fn geometry(slices: &[Placement], mut warn: impl FnMut(String)) -> Geometry {
    let first = &slices[0];
    let positions: Vec<Vector> = slices.iter().map(|slice| slice.position).collect::<Option<_>>().unwrap_or_default();
    let heights: Vec<f64> = slices.iter().map(|slice| slice.height(first)).collect::<Option<_>>().unwrap_or_default();
    let mut steps: Vec<f64> = heights.windows(2).map(|pair| pair[1] - pair[0]).collect();
    steps.sort_by(f64::total_cmp);
    let mut step = first.thickness;
    if let (&[least, ref rest @ ..], Some(orientation)) = (&steps[..], first.orientation) {
        let (most, rise) = (*rest.last().unwrap_or(&least), heights[steps.len()] - heights[0]);
        let is_even = most - least <= 2.0 * NEAR + 10.0 * ALIKE * most.abs();
        let usual = if is_even { rise / steps.len() as f64 } else { steps[(steps.len() - 1) / 2] };
        step = Some(usual.abs()).filter(|&step| step >= NEAR / 10.0).or(step);
        if steps.iter().any(|step| step.abs() < NEAR / 10.0) || least * most < 0.0 {
            warn("its frames repeat positions, or are not in their order, and so are no regular volume".into());
        } else if !is_even {
            warn(format!("its slices are not evenly spaced: they are from {least:.3} to {most:.3} mm apart"));
        }
        let aside = |position: &Vector| {
            let offset = [0, 1, 2].map(|i| position[i] - positions[0][i]);
            dot(offset, orientation[0]).hypot(dot(offset, orientation[1]))
        };
        let shift = positions.iter().map(aside).fold(0.0, f64::max);
        if shift > 5.0 * NEAR + ALIKE * rise.abs() {
            let angle = shift.atan2(rise.abs()).to_degrees();
            warn(format!("its slices are shifted within their planes, as by a gantry tilt of {angle:.1}°"));
        }
    }
    let spacing = first.spacing.map(|[across, down]| [across, down, step.unwrap_or(1.0)]);
    Geometry { spacing, orientation: first.orientation, positions }
}
