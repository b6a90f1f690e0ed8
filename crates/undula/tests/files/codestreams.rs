//! Codestreams that bend or break the rules, as real encoders write them.

use crate::pictures::Picture;
use crate::support::*;
use undula::{Coder, Depth, Description, ErrorKind, Request, Settings};

/// Asserts that a change to a fixture leaves its samples as they were.
#[track_caller]
fn assert_harmless(name: &str, warnings: &[&str], change: impl Fn(Vec<u8>) -> Vec<u8>) {
    let file = fixture(name);
    assert_decodes(&change(file.clone()), &raw(), &samples_of(&file), warnings);
}

fn with_parts(change: impl Fn(&mut Parts)) -> impl Fn(Vec<u8>) -> Vec<u8> {
    move |file| {
        let mut parts = Parts::split(&file);
        change(&mut parts);
        parts.join()
    }
}

fn without_last_length(mut file: Vec<u8>) -> Vec<u8> {
    let start = file.len() - 2 - Parts::split(&file).parts.last().unwrap().len();
    set_numbers(&mut file[start + Parts::LENGTH..], &[0]);
    file
}

#[test]
fn a_last_tile_part_without_a_length_runs_to_eoc() {
    for name in ["parts.j2k", "rgb.jhc"] {
        assert_harmless(name, &[], without_last_length);
    }
}

#[test]
fn what_follows_eoc_is_ignored() {
    for junk in [&[0][..], &[0xFF; 7], b"\xFF\x90\0\x0Asome other text"] {
        assert_harmless("parts.j2k", &[], |file| [&file, junk].concat());
        assert_harmless("rgb.jhc", &[], |file| [&without_last_length(file), junk].concat());
    }
}

#[test]
fn a_missing_eoc_is_a_warning() {
    let without_eoc = |file: Vec<u8>| file[..file.len() - 2].to_vec();
    assert_harmless("parts.j2k", &["EOC"], without_eoc);
    assert_harmless("rgb.jhc", &["EOC"], |file| without_eoc(without_last_length(file)));
}

#[test]
fn tile_parts_are_read_whatever_their_numbers() {
    let set = |field: usize, value: fn(u8) -> u8| {
        with_parts(move |file| file.parts.iter_mut().for_each(|part| part[field] = value(part[field])))
    };
    assert_harmless("parts.j2k", &[], set(Parts::COUNT, |_| 0));
    assert_harmless("parts.j2k", &["more parts"], set(Parts::COUNT, |count| count - 1));
    assert_harmless("parts.j2k", &["out of order"], set(Parts::INDEX, |index| 2 - index));
}

#[test]
fn a_tile_part_without_sod_is_empty() {
    let add_empty = with_parts(|file| {
        let mut empty = file.parts[0][..Parts::AFTER_SOT].to_vec();
        (empty[Parts::INDEX], empty[Parts::COUNT], file.parts[0][Parts::COUNT]) = (1, 2, 2);
        file.parts.push(empty);
    });
    assert_harmless("grey.j2k", &["SOD"], add_empty);
}

#[test]
fn a_cut_file_says_how_much_is_missing() {
    for name in ["rgb.j2k", "rgb.jhc"] {
        let file = fixture(name);
        assert_fails(&file[..file.len() - 500], ErrorKind::Truncated, "500 bytes");
    }
}

#[test]
fn no_cut_is_a_plain_success() {
    for file in [fixture("parts.j2k"), without_last_length(fixture("no_levels.jhc")), fixture("420.jhc")] {
        let file = jp2(&file, &[], &[]);
        let cuts = (0..file.len()).map(|length| (&file[..length], raw()));
        for (length, result) in undula::decode_batch(cuts).into_iter().enumerate() {
            let only_eoc_is_lost = |image: undula::Image| length + 2 >= file.len() && !image.warnings.is_empty();
            assert!(result.map_or(true, only_eoc_is_lost), "cut to {length} of {} bytes", file.len());
        }
    }
}

#[test]
fn partial_decodes_what_arrived() {
    // The file has a tile-part for each resolution of each of its four tiles. The last tile loses its finest.
    let file = fixture("parts.j2k");
    let cut = &file[..file.len() - 2 - Parts::split(&file).parts.last().unwrap().len()];
    assert_fails(cut, ErrorKind::Truncated, "cut short");
    let partial = Request { partial: true, ..raw() };
    let (whole, arrived) = (&samples_of(&file)[0], planes(&undula::decode(cut, &partial).unwrap()));
    assert_eq!(arrived[0][..32 * 61], whole[..32 * 61]);
    let errors: Vec<u32> =
        arrived[0].iter().zip(whole).map(|(a, b)| a.abs_diff(*b)).filter(|&error| error > 0).collect();
    assert!(!errors.is_empty() && errors.iter().sum::<u32>() < 20 * errors.len() as u32);
    assert_decodes(cut, &partial, &arrived, &["incomplete"]);
}

#[test]
fn repeated_and_unknown_markers_are_accepted() {
    let add_markers = with_parts(|file| {
        let cod = file.main[find_segment(&file.main, COD)].to_vec();
        let extra = [cod, segment(COM, b"\0\x01a comment"), segment(0x6F, b"unknown")].concat();
        file.main.extend(&extra);
        file.parts[0].splice(Parts::AFTER_SOT..Parts::AFTER_SOT, extra);
    });
    assert_harmless("rgb.jhc", &[], add_markers);
}

fn with_coding_style(flag: u8) -> impl Fn(Vec<u8>) -> Vec<u8> {
    move |mut file| {
        let style = find_segment(&file, COD).start + 4;
        file[style] |= flag;
        file
    }
}

#[test]
fn sop_may_be_absent_but_eph_may_not() {
    assert_harmless("rgb.j2k", &[], with_coding_style(2));
    assert_fails(&with_coding_style(4)(fixture("rgb.j2k")), ErrorKind::Damaged, "EPH");
}

#[test]
fn the_data_overrules_tlm_and_plt() {
    let (file, region) = (fixture("indexed.j2k"), Some(undula::Region { x: 30, y: 35, width: 9, height: 30 }));
    let (tlm, plt) = (find_segment(&file, TLM).end, find_segment(&file, PLT).start + 5);
    // The last entry of TLM, a sum of packets that is wrong, and two packets that are wrong with the right sum.
    let faults: [(&[(usize, i8)], _); 3] =
        [(&[(tlm - 1, 1)], "TLM"), (&[(plt, 1)], "PLT"), (&[(plt, 1), (plt + 1, -1)], "PLT")];
    for (changes, word) in faults {
        let mut wrong = file.clone();
        changes.iter().for_each(|&(at, by)| wrong[at] = wrong[at].wrapping_add_signed(by));
        assert_decodes(&wrong, &raw(), &samples_of(&file), &[word]);
        // A window need not read the wrong entry, and so may not warn of it.
        let window = Request { region, ..raw() };
        for Target { name, decoder } in TARGETS.iter() {
            let [ours, expected] = [&wrong, &file].map(|file| decoder.decode(file, &window).unwrap().samples);
            assert!(ours == expected, "{name}: {word}");
        }
    }
}

#[test]
#[ignore = "needs the test data"]
fn every_kind_of_ht_block_gives_the_classic_samples() {
    // Between them: refinement passes, placeholder passes, several layers, and blocks of both coders.
    for (ht, classic) in [("ds0_ht_02_b12", "p0_02"), ("ds0_ht_16_b11", "p0_16"), ("ds0_hm_15_b8", "p0_15")] {
        let read = |name| std::fs::read(data_path(&format!("conformance/{name}.j2k"))).unwrap();
        assert_decodes(&read(ht), &raw(), &samples_of(&read(classic)), &[]);
    }
}

#[test]
fn passes_that_stop_early_give_the_midpoint() {
    for name in ["no_levels.j2k", "no_levels.jhc"] {
        // Two more bits, in the samples and in their only band, put two uncoded planes under the coded ones.
        let mut file = fixture(name);
        let (source, exponent) = (samples_of(&file).remove(0), find_segment(&file, QCD).start + 5);
        file[COMPONENTS] += 2;
        file[exponent] += 2 << 3;
        let midpoint = |sample: &i32| 512 + 4 * (sample - 128) + 2 * (sample - 128).signum();
        assert_decodes(&file, &raw(), &[source.iter().map(midpoint).collect()], &[]);
    }
}

#[test]
fn overshoot_is_clamped() {
    // The edges of black and white checks ring. With a ninth bit, the same coefficients have room for that.
    let (narrow, mut wide) = (fixture("checks.jhc"), fixture("checks.jhc"));
    wide[COMPONENTS] += 1;
    let reduced = Request { reduce: 1, ..raw() };
    let unclamped = planes(&undula::decode(&wide, &reduced).unwrap()).remove(0);
    assert!(unclamped.iter().any(|&sample| sample < 128) && unclamped.iter().any(|&sample| sample > 383));
    assert_decodes(&narrow, &reduced, &[unclamped.iter().map(|sample| (sample - 128).clamp(0, 255)).collect()], &[]);

    for Target { name, decoder } in TARGETS.iter() {
        let lossy = planes(&decoder.decode(&fixture("checks.j2k"), &raw()).unwrap());
        assert!(peak_error(&lossy[0], &samples_of(&narrow)[0]) < 200, "{name}: a sample has wrapped");
    }
}

#[test]
fn a_subsampled_grey_image_has_the_size_of_its_component() {
    let stretch = |mut file: Vec<u8>| {
        set_numbers(&mut file[IMAGE_SIZE..], &[122]);
        set_numbers(&mut file[TILE_SIZE..], &[122]);
        file[COMPONENTS + 1] = 2;
        file
    };
    let file = stretch(fixture("grey.j2k"));
    assert_eq!(undula::info(&file).map(|info| (info.width, info.height)), Ok((61, 47)));
    assert_decodes(&file, &Request::default(), &samples_of(&fixture("grey.j2k")), &[]);
}

#[test]
fn one_very_long_row_is_legal() {
    let stairs = (0..546_583).map(|x| (f64::from(x / 50_000) / 11.0 * 65535.0).round() as i32);
    assert_decodes(&fixture("one_row.j2k"), &Request::default(), &[stairs.collect()], &[]);
}

#[test]
fn odd_depths_stay_unscaled() {
    for (name, bits) in [("12_bits.j2k", 12), ("14_bits.jhc", 14), ("15_bits.jhc", 15)] {
        let (file, source) = (fixture(name), samples_of(&fixture(name)));
        assert_eq!(source[0].iter().max().unwrap().ilog2() + 1, bits);
        assert_decodes(&file, &Request::default(), &source, &[]);
    }
}

#[test]
fn components_may_differ_in_depth_and_sign() {
    // With the same coefficients, only the level shifts change.
    let mut file = fixture("three.jhc");
    let mut expected = samples_of(&file);
    (file[COMPONENTS + 3], file[COMPONENTS + 6]) = (0x80 | 7, 15);
    expected[1].iter_mut().for_each(|sample| *sample -= 128);
    expected[2].iter_mut().for_each(|sample| *sample += 32768 - 128);
    assert_decodes(&file, &Request::default(), &expected, &[]);
}

#[test]
fn extensions_of_part_2_are_named() {
    let add_nonlinearity = with_parts(|file| file.main.extend(segment(0x76, &[0xFF, 0xFF, 7, 3])));
    assert_fails(&add_nonlinearity(fixture("grey.j2k")), ErrorKind::Unsupported, "Part 2");
}

#[test]
fn a_background_of_over_30_planes_is_refused_by_both_coders() {
    for coder in [Coder::Classic, Coder::Ht] {
        // A region of interest with a shift of 36, and 8 planes fewer in the band, put the one sample 28 planes up.
        let file = |sample: i32| {
            let picture = Picture::new(Description::new(1, 1, 1, Depth { bits: 16, signed: true }), |_, _, _| sample);
            let mut file = picture.encode(&Settings { coder, levels: Some(0), ..Settings::default() }).unwrap();
            let qcd = find_segment(&file, QCD).start;
            file[qcd + 5] -= 8 << 3;
            file.splice(qcd..qcd, segment(0x5E, &[0, 0, 36]));
            file
        };
        assert_decodes(&file(-3), &raw(), &[vec![i16::MIN.into()]], &[]);
        assert_decodes(&file(512), &raw(), &[vec![2]], &[]);
        [4, -16, 255]
            .into_iter()
            .for_each(|sample| assert_fails(&file(sample), ErrorKind::Unsupported, "30 bit-planes"));
    }
}
